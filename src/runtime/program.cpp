#include "runtime/program.hpp"

#include <algorithm>
#include <map>

#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/stopwatch.hpp"
#include "runtime/model_cache.hpp"
#include "sym/intern.hpp"

namespace ferrule {

/// The kernels of one distinct problem, which are built as rankings call for them.
struct Program::Choice {
  /// Enough sizes for a saved program, and few enough that a stream of new ones takes no memory.
  static constexpr int most_noted = 16;

  const Step& first_step;
  ModelCache& cache;
  std::map<std::pair<const Solver*, std::string>, std::unique_ptr<Kernel>> kernels = {};
  /// Only contractions are ranked anew for each size.
  std::shared_ptr<const Ranking> ranking_for_all_sizes = nullptr;
  int noted = 0;

  const Problem& problem() const { return first_step.problem; }

  /// Throws Declined.
  const Kernel& kernel(const Solver& solver, const std::string& configuration) {
    std::unique_ptr<Kernel>& built = kernels[{&solver, configuration}];
    if (built) return *built;
    // A ranking is for one size, and a kernel for all.
    if (const std::optional<std::string> refusal = solver.refusal(problem())) throw Declined(*refusal);
    const CodeStore::Use code(cache.code());
    built = solver.build(problem(), configuration);
    return *built;
  }

  /// Lets the kernel be compiled in one batch with the others.
  void build_ahead(const Solver& solver, const std::string& configuration) {
    try {
      kernel(solver, configuration);
    } catch (const Declined& reason) {
      log(LogLevel::Trace, "{} cannot be built: {}", solver.name(), reason.what());
    }
  }

  BoundStep bind(const std::shared_ptr<const Ranking>& ranking, const Bindings& bindings, Target& target,
                 const std::string& key) {
    const CodeStore::Use code(cache.code());
    for (const Candidate& candidate : ranking->candidates) {
      const Solver& solver = *candidate.solver;
      // A stored configuration is only a hint, and the solver's own choice comes next.
      for (std::string configuration = candidate.configuration;; configuration.clear()) {
        try {
          const Kernel& built = kernel(solver, configuration);
          target.finish_builds();
          BoundStep step = {built.bind(bindings), solver.name(), ranking};
          if (!key.empty() && noted < most_noted &&
              cache.note_choice(key, {std::string(solver.name()), configuration}))
            ++noted;
          return step;
        } catch (const Declined& reason) {
          log(LogLevel::Debug, "{} declined {}: {}", solver.name(), first_step.group, reason.what());
        }
        if (configuration.empty()) break;
      }
    }
    ranking->fail_for_lack_of_solver(problem());
  }
};

Program::Program(Plan plan, std::shared_ptr<Target> target, std::shared_ptr<ModelCache> cache, int threads,
                 bool exhaustive_tune, SetupTimes so_far)
    : plan_(std::move(plan)),
      target_(std::move(target)),
      cache_(std::move(cache)),
      threads_(threads),
      exhaustive_tune_(exhaustive_tune),
      times_(so_far),
      weights_(std::make_unique<WeightStore>(target_->device(), cache_->weights())) {
  const Stopwatch watch;
  add_choices(plan_);
  checkpoint("compiling kernels");
  target_->finish_builds();
  times_.compile += watch.milliseconds();
}

Program::~Program() = default;

void Program::add_choices(const Plan& plan) {
  for (const Step& step : plan.steps) {
    for (const Plan& body : step.bodies) add_choices(body);
    if (step.control()) continue;
    std::unique_ptr<Choice>& choice = choices_[to_string(step.problem)];
    if (!choice) {
      choice = std::make_unique<Choice>(Choice{step, *cache_});
      if (const auto solvers = target_->solvers_for(step.problem); !solvers.empty())
        choice->build_ahead(*solvers[0], "");
    }
    choice_of_step_.emplace(&step, choice.get());
  }
}

Ranking Program::rank(const Choice& choice, const Bindings& bindings, std::string& key) const {
  const Request usual = {.effort = exhaustive_tune_ ? Effort::Tune : Effort::Immediate, .is_default = true};
  if (!is_contraction(choice.problem())) return rank_solvers(choice.problem(), *target_, usual);
  const Problem problem = specialized(choice.problem(), bindings);
  key = database_key(problem);
  const SolverChoice* saved = cache_->saved_choice(key);
  if (saved == nullptr) return rank_solvers(problem, *target_, usual);

  // Nothing is timed, and the settings may still exclude the solver.
  Ranking ranking = rank_solvers(problem, *target_, {});
  std::vector<Candidate>& candidates = ranking.candidates;
  const auto chosen = std::ranges::find(candidates, saved->solver,
                                        [](const Candidate& candidate) { return candidate.solver->name(); });
  if (chosen == candidates.end()) return ranking;
  chosen->configuration = saved->configuration;
  chosen->note = "the saved program's choice";
  std::rotate(candidates.begin(), chosen, chosen + 1);
  return ranking;
}

std::vector<BoundStep> Program::bind(const Plan& plan, int first, int last, const Bindings& bindings,
                                     SetupTimes& times) const {
  const std::lock_guard lock(mutex_);
  if (watcher_) watcher_(bindings);
  const std::span<const Step> steps = std::span(plan.steps).subspan(first, last - first);
  const auto is_empty = [&](int buffer) { return plan.buffers[buffer].type.size().evaluate(bindings) == 0; };
  std::unordered_map<const Choice*, BoundStep> bound;
  std::vector<Choice*> needed;
  std::vector<std::string> keys;
  // One at a time, since ranking may mean timing.
  for (const Step& step : steps) {
    Choice& choice = *choice_of_step_.at(&step);
    const auto [entry, is_new] = bound.try_emplace(&choice);
    if (!is_new || std::ranges::all_of(step.outputs, is_empty)) continue;
    needed.push_back(&choice);
    std::string& key = keys.emplace_back();
    std::shared_ptr<const Ranking>& ranking = entry->second.ranking = choice.ranking_for_all_sizes;
    if (ranking) continue;
    const Stopwatch watch;
    FormulaLease().run([&] { ranking = std::make_shared<const Ranking>(rank(choice, bindings, key)); });
    if (!is_contraction(choice.problem())) choice.ranking_for_all_sizes = ranking;
    if (ranking->timed > 0) times.search += watch.milliseconds();
    if (const auto& best = ranking->candidates; !best.empty())
      choice.build_ahead(*best[0].solver, best[0].configuration);
  }
  target_->finish_builds();

  const auto bind_choice = [&](int64_t i) {
    checkpoint("binding");
    BoundStep& step = bound.at(needed[i]);
    step = needed[i]->bind(step.ranking, bindings, *target_, keys[i]);
  };
  if (target_->device().is_host()) {
    // A host library sizes its plans by the threads that it sees, and inside a parallel loop it sees one.
    for (int64_t i = 0; i < std::ssize(needed); ++i) bind_choice(i);
  } else {
    parallel_jobs(std::ssize(needed), bind_choice);
  }

  std::vector<BoundStep> result;
  result.reserve(steps.size());
  for (const Step& step : steps) result.push_back(bound.at(choice_of_step_.at(&step)));
  return result;
}

}  // namespace ferrule
