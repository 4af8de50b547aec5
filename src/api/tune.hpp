// Tunes a model within a budget. The results go to the databases, so it is the next compile that gains.
#pragma once

#include "runtime/context.hpp"

namespace ferrule {

/// One distinct contraction of a model.
struct TuningJob {
  Problem problem;
  /// The steps that solve it.
  std::vector<size_t> steps = {};
  /// Their part of the time of all steps, from 0 to 1.
  double weight = 0;

  /// Those of its latest search. With no search, both times are 0.
  double allowed_ms = 0, spent_ms = 0;
  Ranking ranking = {};
  /// That search ended by itself.
  bool is_complete = false;
};

struct TuningOptions {
  double budget_ms = 0;
  /// The problems are dealt out among `shards` tuners, of which this is number `shard`, from 1.
  int64_t shard = 1, shards = 1;
  /// Asked between configurations.
  std::function<bool()> is_interrupted = [] { return false; };
  /// Called before and after each search, with the job's position and the number of jobs.
  using Report = std::function<void(const TuningJob&, size_t position, size_t count)>;
  Report on_start = [](auto&&...) {}, on_end = [](auto&&...) {};
};

/// Measures the steps, then tunes each job for its weight's share of what is left of the budget. `context`
/// runs `program`, and has its inputs. Returns the jobs, costliest first.
std::vector<TuningJob> tune_model(const Program& program, Context& context, const TuningOptions& options);

}  // namespace ferrule
