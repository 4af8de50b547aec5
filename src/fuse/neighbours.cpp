#include "fuse/neighbours.hpp"

#include <algorithm>
#include <unordered_map>

#include "fuse/solver_steps.hpp"

namespace ferrule {
namespace {

/// Both tasks' nodes, and their inputs in the order of a ConvPair.
Task paired(const Task& first, const Task& second, Problem problem) {
  Task task = {std::move(problem), first.inputs, second.outputs, first.nodes};
  task.inputs.insert(task.inputs.end(), second.inputs.begin() + 1, second.inputs.end());
  task.nodes.insert(task.nodes.end(), second.nodes.begin(), second.nodes.end());
  return task;
}

std::optional<ConvPair> pair_of(const Task& first, const Task& second) {
  const auto *a = first.problem.as<ConvProblem>(), *b = second.problem.as<ConvProblem>();
  if (a == nullptr || b == nullptr) return std::nullopt;
  const ConvPair pair = {*a, *b, static_cast<int>(first.inputs.size())};
  return pair.is_well_formed() ? std::optional(pair) : std::nullopt;
}

std::optional<Task> separable(const Task& first, const Task& second) {
  const std::optional<ConvPair> pair = pair_of(first, second);
  if (!pair || !pair->first.is_depthwise()) return std::nullopt;
  return paired(first, second, {SeparableProblem{*pair}, second.problem.fast_math});
}

/// It takes the first one's place, where only constants are sure to be ready for the second.
std::optional<Task> bottleneck(const Task& first, const Task& second) {
  const auto is_constant = [](Value input) { return input.producer<Constant>() != nullptr; };
  const std::optional<ConvPair> pair = pair_of(first, second);
  if (!pair || !std::all_of(second.inputs.begin() + 1, second.inputs.end(), is_constant)) return std::nullopt;
  Task task = paired(first, second, {BottleneckProblem{*pair}, second.problem.fast_math});
  task.outputs.insert(task.outputs.begin(), first.outputs[0]);
  return task;
}

std::optional<Task> prepared_product(const Task& first, const Task& second) {
  const auto* region = first.problem.as<Region>();
  const MatMulProblem* product = product_in(second.problem);
  if (region == nullptr || product == nullptr || !region->outer.empty() || region->row.size() != 1 ||
      first.inputs.empty())
    return std::nullopt;
  const View& x = product->a;
  if (x.shape != Dims{1, region->row_size()} || !x.is_dense() || x.offset != 0 ||
      region->body.back().index != region->row[0])
    return std::nullopt;

  Region prologue = *region;
  for (Instruction& load : prologue.body) {
    if (load.code == Code::Load && load.slot > 0) load.slot += static_cast<int>(second.inputs.size()) - 1;
  }
  Task task = second;
  task.problem.work = PreparedProductProblem{std::make_shared<Problem>(second.problem), std::move(prologue)};
  task.inputs[0] = first.inputs[0];
  task.inputs.insert(task.inputs.end(), first.inputs.begin() + 1, first.inputs.end());
  task.nodes.insert(task.nodes.begin(), first.nodes.begin(), first.nodes.end());
  return task;
}

}  // namespace

void join_neighbours(std::vector<Task>& tasks, const Values& results, const Target& target) {
  std::unordered_map<Value, int> reads, writes;
  for (const Value result : results) ++reads[result];
  for (const Task& task : tasks) {
    for (const Value input : task.inputs) ++reads[input];
    for (const Value output : task.outputs) ++writes[output];
  }
  const auto suits = [&](const std::optional<Task>& task) {
    return task && suits_a_solver(task->problem, target);
  };

  std::unordered_map<Value, Task*> sole_writers;
  for (Task& task : tasks) {
    const auto writer = is_contraction(task.problem) ? sole_writers.find(task.inputs[0]) : sole_writers.end();
    if (writer != sole_writers.end()) {
      Task& first = *writer->second;
      std::optional<Task> joined;
      if (reads[writer->first] == 1)
        joined = conv_in(task.problem) ? separable(first, task) : prepared_product(first, task);
      if (suits(joined)) {
        task = std::move(*joined), first = {};
      } else if (joined = bottleneck(first, task); suits(joined)) {
        first = std::move(*joined), task = {};
      }
    }
    if (task.outputs.size() == 1 && writes[task.outputs[0]] == 1)
      sole_writers.emplace(task.outputs[0], &task);
  }
  std::erase_if(tasks, [](const Task& task) { return task.nodes.empty(); });
}

}  // namespace ferrule
