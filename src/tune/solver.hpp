#pragma once

#include "device/device.hpp"
#include "tune/problem.hpp"

namespace ferrule {

/// Thrown by `Kernel::bind` when a library turns out to have nothing for these sizes. The next solver is
/// tried.
struct Declined : Error {
  using Error::Error;
};

/// A solver's answer to a problem, for any values of its symbols.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// May be called from several threads at once. The step has at least one element of output.
  virtual std::unique_ptr<Launch> bind(const Bindings& bindings) const = 0;
};

/// The kernel of a library, which has nothing to prepare until the sizes are known. `make` gets a static
/// problem.
std::unique_ptr<Kernel> make_kernel_for_each_size(
    Problem problem, std::function<std::unique_ptr<Launch>(const Problem&)> make);

/// How hard to look for the quickest way.
enum class Effort {
  /// Time nothing: ask the databases, and else the cost model.
  Immediate,
  /// Time each solver, in its few likeliest configurations.
  Find,
  /// Time all configurations.
  Tune,
};

class Solver {
 public:
  virtual ~Solver() = default;
  /// A solver of convolutions has one of the names in tune/families.hpp.
  virtual std::string_view name() const = 0;
  /// Why it does not apply, or nothing if it does. Quick: fusion asks about many variants of each step.
  virtual std::optional<std::string> refusal(const Problem& problem) const = 0;
  /// `configuration` is empty for the solver's own choice. Any other text may come from a database, so one
  /// that is malformed or does not suit is Declined, here or at bind. Code generation may be left to
  /// `Target::finish_builds`.
  virtual std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const = 0;
  /// Takes this problem only so that something does: fusion does not shape steps to suit it.
  virtual bool is_last_resort(const Problem& /*problem*/) const { return false; }

  /// The cost model, for any problem that it takes: milliseconds at `typical` sizes, or 0 if it has no rival.
  /// Ties keep the target's order.
  virtual double estimate_ms(const Problem& /*problem*/) const { return 0; }
  /// What a search should try besides the empty configuration, likeliest first, for a static problem. Each is
  /// one line of printable ASCII.
  virtual std::vector<std::string> configurations(const Problem& /*problem*/, Effort /*effort*/) const {
    return {};
  }
  /// A stored measurement holds only while these two stay the same. "cuDNN 9.14.0", or empty for our own
  /// code.
  virtual std::string library() const { return {}; }
  virtual int version() const { return 1; }
};

/// The best that a device can do, for cost models.
struct Roofline {
  /// Operations in a millisecond: on the matrix units (or SIMD registers) in 8 bits, in 16, in f32 under fast
  /// math, and in strict f32.
  double byte_rate = 1, narrow_rate = 1, fast_f32_rate = 1, f32_rate = 1;
  double bytes_per_ms = 1;
  double launch_ms = 0;

  /// For a contraction done in one launch, at this share of the rate for its type.
  double estimate_ms(const Problem& contraction, double efficiency) const;
};

/// A device, and the solvers for it.
class Target {
 public:
  virtual ~Target() = default;
  /// "ref", "cpu" or "gpu".
  virtual std::string_view name() const = 0;
  virtual Device& device() const = 0;
  /// In order of preference. Some solver takes every region, contraction and plain problem.
  virtual std::span<const std::unique_ptr<Solver>> solvers() const = 0;
  /// Compiles, in one batch, what the kernels built so far still need.
  virtual void finish_builds() {}
  /// The multiple of bytes to which a convolution's input channels are best padded.
  virtual int channel_alignment() const { return 1; }
  /// In which an average pool is quicker as a depthwise convolution.
  virtual std::vector<DType> types_pooled_by_convolution() const { return {}; }
  /// Whether independent steps gain from standing together in the plan.
  virtual bool overlaps_steps() const { return false; }

  virtual Roofline roofline() const { return {}; }

  /// The solvers that take `problem` and that no setting excludes, best first by the cost model.
  std::vector<const Solver*> solvers_for(const Problem& problem) const;
};

}  // namespace ferrule
