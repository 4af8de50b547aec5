#pragma once

#include "plan/plan.hpp"

namespace ferrule {

/// A step that still speaks of the graph's values.
struct Task {
  Problem problem;
  Values inputs, outputs;
  std::vector<const Node*> nodes;
};

/// The node alone, as a PlainProblem.
Task plain_task(const Node& node, bool fast_math);

/// Gives each value a buffer. The tasks are in order, and `results` hold the elements of the graph's outputs.
/// A task whose outputs are always empty gets buffers and no step, unless it is a control operator. Bodies
/// are left to the caller.
Plan build_plan(const Graph& graph, std::vector<Task> tasks, const Values& results);

/// One step for each node of the graph as it stands.
Plan plan_node_by_node(const Graph& graph);

}  // namespace ferrule
