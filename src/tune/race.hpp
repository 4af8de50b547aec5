#pragma once

#include "tune/controls.hpp"
#include "tune/search.hpp"
#include "tune/trial.hpp"

namespace ferrule {

/// A challenger must be quicker than the default by this factor, so that noise never replaces a good choice.
inline constexpr double winning_margin = 1.03;

struct WrongOutput : Declined {
  using Declined::Declined;
};

/// Checks and times the configurations of one solver after another, on one problem.
class Race {
 public:
  struct Limits {
    std::optional<int64_t> milliseconds, patience;
    std::function<bool()> should_stop;
  };

  struct Result {
    Candidate best;
    /// No configuration was left out because the caller asked to stop.
    bool is_complete = true;
  };

  Race(const Problem& problem, Target& target, const Controls& controls);

  /// The best of these configurations, of which the first is the default. `rival_ms` is the best of other
  /// solvers. If none gives the right output, throws the default's Declined or WrongOutput.
  Result run(const Solver& solver, const std::vector<std::string>& configurations, double rival_ms,
             const Limits& limits);

  /// All that `run` has timed, in order.
  const std::vector<Candidate>& timed() const { return timed_; }

  /// Times these again, in turns: a machine's speed drifts over a search by more than close rivals differ.
  /// Each time is the first's, multiplied by the median of their ratios.
  void time_in_turns(std::span<Candidate> finalists);

 private:
  Candidate try_out(const Solver& solver, const std::string& configuration, double best_ms);
  double measure(double rough_ms);

  const Problem& problem_;
  Target& target_;
  const Controls& controls_;
  Trial trial_;
  std::vector<Candidate> timed_;
};

/// Whether random data can tell a right output from a wrong one: a step or a pole in the epilogue would turn
/// rounding into any error at all.
bool can_be_raced(const Problem& problem);

}  // namespace ferrule
