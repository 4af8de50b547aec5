#include "import/onnx/draft.hpp"

#include "import/onnx/collections.hpp"
#include "ops/custom.hpp"

namespace ferrule::onnx {
namespace {

/// A constant, perhaps behind a few views and conversions.
bool is_weight(const Node& node, int reach = 4) {
  if (node.is<Constant>()) return true;
  return reach > 0 && node.inputs().size() == 1 && !node.op().is_control() && !node.is<Custom>() &&
         is_weight(node.input(0).node(), reach - 1);
}

}  // namespace

Value Draft::use(Value value) {
  if (!value || (value.node().id() < graph.node_limit() && &graph.node(value.node().id()) == &value.node()))
    return value;
  FERRULE_ASSERT(outer_ != nullptr);
  value = outer_->use(value);
  if (const auto found = used_.find(value); found != used_.end()) return found->second;

  const Node& node = value.node();
  if (is_weight(node) || is_collection(value)) {
    Values operands;
    for (const Value operand : node.inputs()) operands.push_back(use(operand));
    return used_[value] = graph.add(node.op(), operands, node.name()).output(value.index());
  }
  const Value input = graph.add_input(format("outer{}", captures_.size()), value.type());
  known.inherit(input, outer_->known, value);
  captures_.push_back(value);
  return used_[value] = input;
}

std::set<std::string> Draft::inputs_behind(Value value) const {
  std::vector<bool> is_behind(graph.node_limit());
  is_behind[value.node().id()] = true;
  for (int id = value.node().id(); id >= 0; --id) {
    if (!is_behind[id]) continue;
    for (const Value operand : graph.node(id).inputs()) is_behind[operand.node().id()] = true;
  }
  std::set<std::string> names;
  for (const Value capture : captures_) {
    if (is_behind[used_.at(capture).node().id()]) names.merge(outer_->inputs_behind(capture));
  }
  for (const auto& [name, input] : graph.inputs()) {
    if (outer_ == nullptr && is_behind[input.node().id()]) names.insert(name);
  }
  return names;
}

Body Draft::finish(const Values& outputs) {
  for (const Value output : outputs) graph.add_output(format("out{}", graph.outputs().size()), output);
  graph.remove_dead();
  return std::make_shared<const Graph>(std::move(graph));
}

}  // namespace ferrule::onnx
