#include "fuse/separable.hpp"

#include <unordered_map>

#include "fuse/solver_steps.hpp"

namespace ferrule {

void join_separable_convolutions(std::vector<Task>& tasks, const Values& results, const Target& target) {
  std::unordered_map<Value, int> accesses;
  for (const Value result : results) ++accesses[result];
  for (const Task& task : tasks) {
    for (const Value input : task.inputs) ++accesses[input];
    for (const Value output : task.outputs) ++accesses[output];
  }

  std::unordered_map<Value, Task*> depthwise_writers;
  for (Task& task : tasks) {
    const auto* conv = task.problem.as<ConvProblem>();
    if (conv == nullptr) continue;
    if (conv->is_depthwise()) {
      if (accesses[task.outputs[0]] == 2) depthwise_writers.emplace(task.outputs[0], &task);
      continue;
    }
    const auto writer = depthwise_writers.find(task.inputs[0]);
    if (writer == depthwise_writers.end()) continue;
    Task& first = *writer->second;
    const SeparableProblem pair = {*first.problem.as<ConvProblem>(), *conv,
                                   static_cast<int>(first.inputs.size())};
    if (!pair.is_well_formed() || !suits_a_solver({pair, task.problem.fast_math}, target)) continue;
    task.problem.work = pair;
    task.inputs.erase(task.inputs.begin());
    task.inputs.insert(task.inputs.begin(), first.inputs.begin(), first.inputs.end());
    task.nodes.insert(task.nodes.begin(), first.nodes.begin(), first.nodes.end());
    first = {};
  }
  std::erase_if(tasks, [](const Task& task) { return task.nodes.empty(); });
}

}  // namespace ferrule
