// Makes a calibrated float graph look like one that arrived quantised.
#include <algorithm>

#include "passes/low_precision.hpp"
#include "passes/match.hpp"

namespace ferrule {
namespace {

/// By node: whether its results are the same in every run.
std::vector<bool> constant_nodes(const Graph& graph) {
  std::vector<bool> is_constant(graph.node_limit());
  for (const Node* node : graph.sorted()) {
    const auto known = [&](Value input) { return is_constant[input.node().id()]; };
    is_constant[node->id()] =
        node->inputs().empty() ? node->is<Constant>() : std::ranges::all_of(node->inputs(), known);
  }
  return is_constant;
}

}  // namespace

std::vector<Port> quantizable_operands(const Graph& graph) {
  const std::vector<bool> is_constant = constant_nodes(graph);
  std::map<std::string, int> seen;
  std::vector<Port> operands;
  for (const Node* node : graph.sorted()) {
    if (!node->is<MatMul>() && !node->is<Conv>()) continue;
    const Value x = node->input(0), w = node->input(1);
    if (!is_float(x.dtype()) || x.dtype() == DType::F64) continue;
    if (is_constant[x.node().id()] || !is_constant[w.node().id()]) continue;
    const int earlier = seen[node->name()]++;
    operands.push_back({earlier == 0 ? node->name() : format("{}#{}", node->name(), earlier + 1), x});
  }
  return operands;
}

}  // namespace ferrule
