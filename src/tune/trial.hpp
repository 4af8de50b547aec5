#pragma once

#include "tune/solver.hpp"

namespace ferrule {

/// A static contraction with its data on the device, on which launches are checked and timed.
class Trial {
 public:
  /// `given` holds the elements of inputs in their order in memory. An input that is missing there, or empty,
  /// is seeded and random.
  Trial(const Problem& problem, Target& target, Tensors given = {});
  ~Trial();

  /// Builds and binds the candidate that the calls below run. Throws Declined.
  const Launch& prepare(const Solver& solver, const std::string& configuration);

  struct Errors {
    /// Over the positions looked at, relative to the largest magnitude on either side. NaN if anything is.
    double rms = 0, worst = 0;
    int64_t positions = 0;
  };
  /// Runs once on poisoned memory, and compares with plain loops in double: at every position if that takes
  /// no more than about `operations`, and otherwise at the corners and at seeded samples.
  Errors check(double operations);

  /// The mean milliseconds of `hot` calls issued back to back, after `cold` untimed ones.
  double time(int cold, int hot);

  /// Flat, in their order in memory. The output is that of the latest run.
  const Tensor& input(int slot) const;
  Tensor output();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ferrule
