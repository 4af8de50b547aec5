#include "runtime/program.hpp"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/stopwatch.hpp"
#include "runtime/weight_store.hpp"

namespace ferrule {

/// The solvers for one distinct problem. Only the best is built until it declines some sizes.
struct Program::Choice {
  const Step* first_step;
  std::vector<const Solver*> solvers;
  std::vector<std::unique_ptr<Kernel>> kernels = {};
  std::mutex mutex = {};

  void build_next() {
    if (kernels.size() == solvers.size()) {
      fail("no solver takes {} of {}; is one disabled by FERRULE_DISABLE_SOLVERS?", first_step->group,
           join(first_step->node_names, ", ", quote));
    }
    kernels.push_back(solvers[kernels.size()]->build(first_step->problem));
  }

  BoundStep bind(const Bindings& bindings, Target& target) {
    const std::lock_guard lock(mutex);
    for (size_t i = 0;; ++i) {
      if (i == kernels.size()) {
        build_next();
        target.finish_builds();
      }
      try {
        return {kernels[i]->bind(bindings), solvers[i]->name()};
      } catch (const Declined& reason) {
        log(LogLevel::Debug, "{} declined {}: {}", solvers[i]->name(), first_step->group, reason.what());
      }
    }
  }
};

Program::Program(Plan plan, std::shared_ptr<Target> target, int threads, SetupTimes so_far)
    : plan_(std::move(plan)),
      target_(std::move(target)),
      threads_(threads),
      times_(so_far),
      weights_(std::make_unique<WeightStore>(target_->device())) {
  const Stopwatch watch;
  std::unordered_map<std::string, size_t> distinct;
  for (const Step& step : plan_.steps) {
    const auto [entry, is_new] = distinct.try_emplace(to_string(step.problem), choices_.size());
    choice_of_step_.push_back(entry->second);
    if (!is_new) continue;
    choices_.emplace_back(new Choice{&step, target_->solvers_for(step.problem)})->build_next();
  }
  target_->finish_builds();
  times_.compile += watch.milliseconds();
}

Program::~Program() = default;

std::vector<BoundStep> Program::bind(const Bindings& bindings) const {
  std::vector<BoundStep> bound(choices_.size());
  const auto bind_choice = [&](int64_t i) {
    const auto is_empty = [&](int buffer) {
      return plan_.buffers[buffer].type.size().evaluate(bindings) == 0;
    };
    if (!std::ranges::all_of(choices_[i]->first_step->outputs, is_empty))
      bound[i] = choices_[i]->bind(bindings, *target_);
  };
  if (target_->device().is_host()) {
    // A host library sizes its plans by the threads that it sees, and inside a parallel loop it sees one.
    for (int64_t i = 0; i < std::ssize(choices_); ++i) bind_choice(i);
  } else {
    parallel_jobs(std::ssize(choices_), bind_choice);
  }

  std::vector<BoundStep> steps;
  steps.reserve(choice_of_step_.size());
  for (const size_t choice : choice_of_step_) steps.push_back(bound[choice]);
  return steps;
}

}  // namespace ferrule
