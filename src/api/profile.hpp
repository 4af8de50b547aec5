// The samples that a profile takes, and MIGraphX's statistics of them. All times are in milliseconds.
#pragma once

#include "plan/work.hpp"
#include "runtime/context.hpp"

namespace ferrule {

/// In the order in which they were taken.
using Samples = std::vector<double>;

struct Statistics {
  /// The mean of the middle half.
  double trimmed = 0;
  double min = 0, max = 0, mean = 0, median = 0;
  /// Without interpolation.
  double p90 = 0, p95 = 0, p99 = 0;
};

/// Needs at least one sample.
Statistics statistics_of(Samples samples);

/// The rates of this work done in this time. 0 for no time.
double teraflops(const Work& work, double ms);
double gigabytes_per_second(const Work& work, double ms);

struct StepProfile {
  std::string text, group, solver, detail;
  std::vector<std::string> nodes;
  Work work;
  /// At the device's peak rate for such work, or at its memory's, whichever takes longer.
  double floor_ms = 0;
  /// That rate, in operations for each millisecond.
  double peak_rate = 0;
  int64_t kernels = 0;
  /// How long each sample took, and its `clock_ms` when it began.
  Samples samples, starts;
  double ms = 0;
};

struct GroupProfile {
  std::string name;
  double ms = 0;
  int64_t count = 0;
  Work work = {};
  double floor_ms = 0;
};

/// From inputs of a new size until they can be launched.
struct BindProfile {
  std::string dimension;
  int64_t size = 0;
  double ms = 0;
};

struct Profile {
  std::string target, device;
  /// The reference has none, and so no floors.
  std::optional<Roofline> roofline;
  SetupTimes setup;
  int64_t weight_bytes = 0, scratch_bytes = 0;
  int64_t batch = 1;
  /// Whole runs, and walks over the steps that issue nothing.
  Samples runs, run_starts, walks;
  std::vector<StepProfile> steps;
  /// Slowest first.
  std::vector<GroupProfile> groups;

  Statistics total;
  double rate = 0;
  /// The cost of a walk, and what a run takes beyond its steps.
  double measured_overhead = 0, calculated_overhead = 0;

  // Sums over the steps.

  double steps_ms = 0, floor_ms = 0;
  Work work;
  int64_t kernels = 0;
  /// Some step is an `if` or a `loop`. Its time counts, but its work and kernels do not.
  bool has_uncounted_bodies = false;

  // For the caller to fill in.

  double import_ms = 0;
  /// A run takes in the copies to and from the device.
  bool times_copies = false;
  std::vector<BindProfile> binds;

  /// Of all steps' time, rounded up.
  int64_t step_percent(double ms) const;
  /// Of a run's time, rounded to nearest.
  int64_t overhead_percent(double ms) const;
};

struct ProfileOptions {
  /// At least 1.
  int64_t iterations = 100;
  /// The factor in the rate.
  int64_t batch = 1;
  /// Groups are split by type and operand sizes.
  bool detailed = false;
  /// Issues one whole run. By default that is `Context::launch`.
  std::function<void()> issue = nullptr;
};

/// After a warm-up it times whole runs, then runs with a wait after each step. The context has its inputs.
Profile measure_profile(Context& context, const ProfileOptions& options);

}  // namespace ferrule
