#include "api/tune.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "api/profile.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/stopwatch.hpp"
#include "cli/commands.hpp"
#include "cli/interruption.hpp"
#include "cli/listing/show.hpp"
#include "cli/model.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {
namespace {

constexpr double usual_budget_ms = 60'000;
constexpr int fewest_turns = 3, most_turns = 100;
constexpr double comparison_ms = 2000;

void warn_if_futile() {
  if (is_enabled(Setting::SkipBenchmarking)) {
    log(LogLevel::Warning, "nothing is timed while {} is on", name_in_use(Setting::SkipBenchmarking));
  } else if (is_enabled(Setting::DisableFindDb) && !text_setting(Setting::ProblemCache)) {
    log(LogLevel::Warning, "nothing that is found is kept while {} is on",
        name_in_use(Setting::DisableFindDb));
  }
}

void print_start(const Plan& plan, const TuningJob& job, size_t position, size_t count) {
  const size_t others = job.steps.size() - 1;
  print("[{}/{}] {:.1f}% of the time{}: {}{}", position + 1, count, 100 * job.weight,
        std::isinf(job.allowed_ms) ? "" : format(", up to {:.2f} s", job.allowed_ms / 1000),
        describe_step(plan, job.steps[0]), others == 0 ? "" : format(" and {} like it", others));
}

void print_end(const TuningJob& job, std::string_view former_solver) {
  if (job.ranking.candidates.empty()) job.ranking.fail_for_lack_of_solver(job.problem);
  print("  {}, was {}; {} timed in {:.2f} s{}", describe_candidate(job.ranking.candidates[0]), former_solver,
        job.ranking.timed, job.spent_ms / 1000, job.is_complete ? "" : ", cut short");
}

void print_summary(const std::vector<TuningJob>& jobs, double ms) {
  const auto complete = std::ranges::count_if(jobs, &TuningJob::is_complete);
  const auto unreached = std::ranges::count(jobs, 0.0, &TuningJob::allowed_ms);
  print("{} {:.1f} s: of {} problems, {} are tuned, {} were cut short and {} were not reached",
        is_interrupted() ? "Interrupted after" : "Searched for", ms / 1000, jobs.size(), complete,
        std::ssize(jobs) - complete - unreached, unreached);
}

/// The second of two runs, since the other session has just had the caches.
double warm_run_ms(Session& session) {
  session.issue();
  session.context.finish();
  const Stopwatch watch;
  session.issue();
  session.context.finish();
  return watch.milliseconds();
}

/// In turns, so that a drift in the machine's speed falls on both alike.
void print_comparison(Session& before, Session& after) {
  Samples before_runs, after_runs;
  const Stopwatch watch;
  for (int turn = 0; turn < most_turns && (turn < fewest_turns || watch.milliseconds() < comparison_ms);
       ++turn) {
    yield_to_interruption();
    before_runs.push_back(warm_run_ms(before));
    after_runs.push_back(warm_run_ms(after));
  }
  const double before_ms = statistics_of(before_runs).median, after_ms = statistics_of(after_runs).median;
  print("Before: {:g}ms\nAfter: {:g}ms\nSpeed: {:.3f}x", before_ms, after_ms, before_ms / after_ms);
}

}  // namespace

bool tune_command(const Options& given) {
  if (given.compile.target == TargetKind::Ref) fail("--ref: the reference has no solvers to choose among");
  warn_if_futile();
  Options options = given;
  const bool is_exhaustive = std::exchange(options.compile.exhaustive_tune, false);
  LoadedModel model = load_model(options);
  const Tensors inputs = make_inputs(model, options);
  print("{}", settle_target(options.compile));
  settle_graph(model, inputs, options);
  log(LogLevel::Info, "Compiling ...");
  Session before(model.graph.clone(), inputs, options);

  defer_interruption();
  const Plan& plan = before.program->plan();
  const TuningOptions tuning = {
      .budget_ms = options.budget_ms.value_or(is_exhaustive ? HUGE_VAL : usual_budget_ms),
      .shard = options.shard,
      .shards = options.shards,
      .is_interrupted = is_interrupted,
      .on_start = [&](const TuningJob& job, size_t position,
                      size_t count) { print_start(plan, job, position, count); },
      .on_end = [&](const TuningJob& job, size_t /*position*/,
                    size_t /*count*/) { print_end(job, before.context.steps()[job.steps[0]].solver); }};
  const Stopwatch watch;
  const std::vector<TuningJob> jobs = tune_model(*before.program, before.context, tuning);
  print_summary(jobs, watch.milliseconds());
  yield_to_interruption();

  log(LogLevel::Info, "Compiling again ...");
  Session after(model.graph.clone(), inputs, options);
  if (options.text) show_plan(after.context, options);
  print_comparison(before, after);
  return true;
}

}  // namespace ferrule::cli
