// The samples that `perf` takes, and MIGraphX's statistics of them. All times are in milliseconds.
#pragma once

#include "runtime/program.hpp"

namespace ferrule::cli {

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

struct StepProfile {
  std::string text, group, solver, detail;
  std::vector<std::string> nodes;
  Samples samples;
  double ms = 0;
};

struct GroupProfile {
  std::string name;
  double ms = 0;
  int64_t count = 0;
};

/// From inputs of a new size until they can be launched.
struct BindProfile {
  std::string dimension;
  int64_t size = 0;
  double ms = 0;
};

struct Profile {
  std::string target, device;
  double import_ms = 0;
  SetupTimes setup;
  int64_t weight_bytes = 0, scratch_bytes = 0;
  int64_t batch = 1;
  /// Whole runs, and walks over the steps that issue nothing.
  Samples runs, walks;
  std::vector<StepProfile> steps;
  std::vector<BindProfile> binds;

  // `summarize` fills the rest, and each step's `ms`.

  Statistics total;
  double rate = 0;
  double steps_ms = 0;
  /// The cost of a walk, and what a run takes beyond its steps.
  double measured_overhead = 0, calculated_overhead = 0;
  /// Slowest first.
  std::vector<GroupProfile> groups;

  /// Of all steps' time, rounded up.
  int64_t step_percent(double ms) const;
  /// Of a run's time, rounded to nearest.
  int64_t overhead_percent(double ms) const;
};

void summarize(Profile& profile);

}  // namespace ferrule::cli
