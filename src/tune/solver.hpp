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

class Solver {
 public:
  virtual ~Solver() = default;
  virtual std::string_view name() const = 0;
  /// Why it does not apply, or nothing if it does. Quick: fusion asks about many variants of each step.
  virtual std::optional<std::string> refusal(const Problem& problem) const = 0;
  /// Code generation may be left to `Target::finish_builds`.
  virtual std::unique_ptr<Kernel> build(const Problem& problem) const = 0;
  /// Takes this problem only so that something does: fusion does not shape steps to suit it.
  virtual bool is_last_resort(const Problem& /*problem*/) const { return false; }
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

  /// The solvers that take `problem` and are not disabled, best first.
  std::vector<const Solver*> solvers_for(const Problem& problem) const;
};

}  // namespace ferrule
