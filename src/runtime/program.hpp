#pragma once

#include <mutex>
#include <unordered_map>

#include "plan/plan.hpp"
#include "tune/search.hpp"

namespace ferrule {

/// Where the time to a first result went, in milliseconds.
struct SetupTimes {
  /// Opening the device and its libraries.
  double start_device = 0;
  /// Passes, fusion and kernel compilation.
  double compile = 0;
  /// Library plans, memory, and recording the run.
  double bind = 0;
  /// Reading, folding, converting, packing and uploading constants.
  double weights = 0;
  /// Timing candidates, which happens only when asked for.
  double search = 0;
};

/// A step's launch for some sizes. `launch` is null for a control step, and for one with nothing to write.
struct BoundStep {
  std::shared_ptr<const Launch> launch;
  std::string_view solver;
  /// Why this solver: it is the first of the ranking that did not decline. Null if `launch` is.
  std::shared_ptr<const Ranking> ranking;
};

class ModelCache;
class WeightStore;

/// A compiled model: its plan, its kernels and the one copy of its weights. Threads may share it.
class Program {
 public:
  /// Builds the kernels. `so_far` is the time spent before.
  Program(Plan plan, std::shared_ptr<Target> target, std::shared_ptr<ModelCache> cache, int threads,
          bool exhaustive_tune, SetupTimes so_far);
  ~Program();

  const Plan& plan() const { return plan_; }
  const Signature& signature() const { return plan_.signature; }
  Target& target() const { return *target_; }
  /// 0 for the default.
  int threads() const { return threads_; }
  const SetupTimes& times() const { return times_; }

  /// The steps from `first` up to `last` of the plan or of a body in it. Adds the time spent on timing
  /// candidates to `times.search`.
  std::vector<BoundStep> bind(const Plan& plan, int first, int last, const Bindings& bindings,
                              SetupTimes& times) const;
  /// Has each later bind call `watcher` first, unless that is null.
  void watch_binds(std::function<void(const Bindings&)> watcher) { watcher_ = std::move(watcher); }
  WeightStore& weights() const { return *weights_; }

 private:
  struct Choice;
  void add_choices(const Plan& plan);
  /// Sets `key` to the database key of a contraction at these sizes.
  Ranking rank(const Choice& choice, const Bindings& bindings, std::string& key) const;

  Plan plan_;
  std::shared_ptr<Target> target_;
  std::shared_ptr<ModelCache> cache_;
  int threads_;
  bool exhaustive_tune_;
  SetupTimes times_;
  std::function<void(const Bindings&)> watcher_;
  mutable std::mutex mutex_;
  /// By the problem's text.
  std::unordered_map<std::string, std::unique_ptr<Choice>> choices_;
  std::unordered_map<const Step*, Choice*> choice_of_step_;
  std::unique_ptr<WeightStore> weights_;
};

}  // namespace ferrule
