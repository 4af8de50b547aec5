#include "api/tune.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/parallel.hpp"
#include "base/stopwatch.hpp"

namespace ferrule {
namespace {

constexpr int most_profile_runs = 7;
constexpr double profile_share = 0.05;

/// The quickest time of each step over a few runs, of which the first also pays for cold caches.
std::vector<double> step_times(Context& context, const TuningOptions& options) {
  std::vector<double> times(context.steps().size(), std::numeric_limits<double>::infinity());
  const Stopwatch whole;
  for (int run = 0; run < most_profile_runs; ++run) {
    for (size_t step = 0; step < times.size(); ++step) {
      const Stopwatch watch;
      context.launch_step(step);
      context.finish();
      times[step] = std::min(times[step], watch.milliseconds());
    }
    if (options.is_interrupted() || whole.milliseconds() > profile_share * options.budget_ms) break;
  }
  return times;
}

std::vector<TuningJob> weighed_jobs(const Plan& plan, Context& context, const TuningOptions& options) {
  const std::vector<double> times = step_times(context, options);
  const double total = std::accumulate(times.begin(), times.end(), 0.0);
  std::vector<TuningJob> jobs;
  std::unordered_map<std::string, size_t> positions;
  for (size_t step = 0; step < times.size(); ++step) {
    const Problem& open = plan.steps[step].problem;
    if (!context.steps()[step].launch || !is_contraction(open)) continue;
    Problem problem = specialized(open, context.sizes());
    const auto [position, is_new] = positions.try_emplace(database_key(problem), jobs.size());
    if (is_new) jobs.push_back({std::move(problem)});
    jobs[position->second].steps.push_back(step);
    jobs[position->second].weight += times[step] / total;
  }
  // In the plan's order: each tuner measures other weights.
  std::erase_if(jobs, [&](const TuningJob& job) {
    return static_cast<int64_t>(positions.at(database_key(job.problem))) % options.shards !=
           options.shard - 1;
  });
  std::ranges::stable_sort(jobs, std::greater(), &TuningJob::weight);
  return jobs;
}

void search(TuningJob& job, Target& target, const TuningOptions& options) {
  const Stopwatch watch;
  job.is_complete = true;
  const auto should_stop = [&] {
    if (options.is_interrupted() || watch.milliseconds() > job.allowed_ms) job.is_complete = false;
    return !job.is_complete;
  };
  job.ranking = rank_solvers(job.problem, target, {.effort = Effort::Tune, .should_stop = should_stop});
  job.spent_ms = watch.milliseconds();
}

}  // namespace

std::vector<TuningJob> tune_model(const Program& program, Context& context, const TuningOptions& options) {
  const ThreadLimit limit(program.threads());
  const Stopwatch whole;
  std::vector<TuningJob> jobs = weighed_jobs(program.plan(), context, options);
  // Jobs that end early leave time, which later rounds give to those that were cut short.
  for (bool searched = true; searched;) {
    searched = false;
    for (size_t i = 0; i < jobs.size() && !options.is_interrupted(); ++i) {
      TuningJob& job = jobs[i];
      if (job.is_complete) continue;
      double waiting = 0;
      for (const TuningJob& later : std::span(jobs).subspan(i))
        waiting += later.is_complete ? 0 : later.weight;
      const double share = (options.budget_ms - whole.milliseconds()) * job.weight / waiting;
      // A search starts over, so a second one must be able to get well beyond the first.
      if (!(share > 1.5 * job.spent_ms)) continue;
      job.allowed_ms = share;
      options.on_start(job, i, jobs.size());
      search(job, program.target(), options);
      options.on_end(job, i, jobs.size());
      searched = true;
    }
  }
  return jobs;
}

}  // namespace ferrule
