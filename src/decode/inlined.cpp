#include "decode/inlined.hpp"

#include "passes/rewrite.hpp"

namespace ferrule::decode {

Values inlined(Graph& graph, const Graph& callee, const std::function<Value(const Port&)>& feed) {
  ValueMap<Value> made(callee);
  for (const Port& input : callee.inputs()) {
    if (!input.value.users().empty() || input.value.is_graph_output()) made[input.value] = feed(input);
  }
  for (const Node* node : callee.sorted()) {
    if (node->is<Parameter>()) continue;
    Values operands;
    for (const Value operand : node->inputs()) operands.push_back(made[operand]);
    const Node& copy = graph.add(node->op(), std::move(operands), node->name());
    for (const Value result : node->outputs()) made[result] = copy.output(result.index());
  }
  for (const Guard& guard : callee.guards()) graph.assume(guard.margin, guard.reason);
  Values results;
  for (const Port& output : callee.outputs()) results.push_back(made[output.value]);
  return results;
}

}  // namespace ferrule::decode
