// What the programs of one model share on one device, and what a saved program keeps of them. Everything is
// found by what it is, never by the step that wants it, so a stale entry is merely never asked for.
#pragma once

#include "device/code_store.hpp"
#include "runtime/weight_store.hpp"

namespace ferrule {

struct SolverChoice {
  std::string solver, configuration;
};

/// By the database key of a contraction.
using SolverChoices = std::map<std::string, SolverChoice>;

/// What an earlier process left.
struct SavedWork {
  WeightPool::Saved weights;
  SolverChoices choices;
  CodeStore::Images code;
};

class ModelCache {
 public:
  explicit ModelCache(SavedWork saved = {});

  WeightPool& weights() { return weights_; }
  const std::shared_ptr<CodeStore>& code() const { return code_; }

  /// Null if the earlier process made none.
  const SolverChoice* saved_choice(const std::string& problem) const;
  /// Returns whether the problem is new.
  bool note_choice(const std::string& problem, SolverChoice choice);
  /// The saved ones and the noted ones.
  SolverChoices choices() const;

 private:
  WeightPool weights_;
  std::shared_ptr<CodeStore> code_;
  const SolverChoices saved_choices_;
  mutable std::mutex mutex_;
  SolverChoices choices_;
};

}  // namespace ferrule
