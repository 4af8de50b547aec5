#include "runtime/model_cache.hpp"

namespace ferrule {

ModelCache::ModelCache(SavedWork saved)
    : weights_(std::move(saved.weights)),
      code_(std::make_shared<CodeStore>(std::move(saved.code))),
      saved_choices_(std::move(saved.choices)),
      choices_(saved_choices_) {}

const SolverChoice* ModelCache::saved_choice(const std::string& problem) const {
  const auto found = saved_choices_.find(problem);
  return found == saved_choices_.end() ? nullptr : &found->second;
}

bool ModelCache::note_choice(const std::string& problem, SolverChoice choice) {
  const std::lock_guard lock(mutex_);
  return choices_.insert_or_assign(problem, std::move(choice)).second;
}

SolverChoices ModelCache::choices() const {
  const std::lock_guard lock(mutex_);
  return choices_;
}

}  // namespace ferrule
