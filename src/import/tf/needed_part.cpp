#include "import/tf/needed_part.hpp"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <unordered_set>

#include "base/spelling.hpp"
#include "import/onnx/blame.hpp"
#include "import/tf/constants.hpp"

namespace ferrule::tf {
namespace {

/// One result of a node.
struct Result {
  std::string_view node;
  uint32_t index = 0;
  /// "node" for the first, and else "node:1".
  std::string_view name;
};

bool is_control_edge(std::string_view input) { return input.starts_with('^'); }

Result parse_result(std::string_view text) {
  if (is_control_edge(text)) text.remove_prefix(1);
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return {text, 0, text};
  Result result{text.substr(0, colon)};
  const auto [end, error] = std::from_chars(text.begin() + colon + 1, text.end(), result.index);
  if (error != std::errc() || end != text.end()) return {text, 0, text};
  result.name = result.index == 0 ? result.node : text;
  return result;
}

onnx::Names unconsumed(const std::vector<NodeProto>& nodes) {
  // Freezing leaves such nodes behind, and they are nobody's answer.
  constexpr std::string_view leftovers[] = {"Assert", "Const", "NoOp", "Placeholder"};
  std::unordered_set<std::string_view> consumed;
  for (const NodeProto& node : nodes) {
    for (std::string_view input : node.inputs) consumed.insert(parse_result(input).node);
  }
  onnx::Names names;
  for (const NodeProto& node : nodes) {
    if (!consumed.contains(node.name) && std::ranges::count(leftovers, node.op_type) == 0) {
      names.push_back(node.name);
    }
  }
  if (names.empty()) fail("no node looks like an output; name some with --output-names");
  return names;
}

onnx::ValueInfoProto as_input(const NodeProto& placeholder, int64_t producer) {
  onnx::ValueInfoProto input{.name = placeholder.name};
  for (const AttributeProto& attribute : placeholder.attributes) {
    if (attribute.name == "shape") input.shape = parse_shape(attribute.tensor);
    if (attribute.name == "dtype" && !attribute.integers.empty()) {
      input.element_type = onnx_element_type(attribute.integers[0]);
    }
  }
  if (!input.element_type) fail("it has no dtype");
  // Until version 22 a shape with no axes stood for any shape.
  if (producer < 22 && input.shape && input.shape->empty()) input.shape.reset();
  return input;
}

/// Gives each node the outputs that are asked of it, so a node with none is not needed.
class Demand {
 public:
  explicit Demand(std::vector<NodeProto>& nodes) {
    for (NodeProto& node : nodes) {
      if (!by_name_.emplace(node.name, &node).second) fail("two nodes are named {}", quote(node.name));
    }
  }

  /// Returns the one spelling of the result's name.
  std::string_view need(std::string_view text) {
    const std::string_view name = ask(text);
    while (!unvisited_.empty()) {
      NodeProto& node = *unvisited_.back();
      unvisited_.pop_back();
      std::erase_if(node.inputs, is_control_edge);
      for (std::string_view& input : node.inputs) input = ask(input);
    }
    return name;
  }

 private:
  std::string_view ask(std::string_view text) {
    const Result result = parse_result(text);
    NodeProto& node = find(result.node);
    if (node.outputs.empty()) unvisited_.push_back(&node);
    if (result.index >= node.outputs.size()) {
      onnx::check_part_count(output_count_ += int64_t{result.index} + 1 - std::ssize(node.outputs));
      node.outputs.resize(result.index + 1);
    }
    return node.outputs[result.index] = result.name;
  }

  NodeProto& find(std::string_view name) const {
    if (const auto found = by_name_.find(name); found != by_name_.end()) return *found->second;
    std::vector<std::string> names;
    for (const auto& [known, node] : by_name_) names.emplace_back(known);
    std::ranges::sort(names);
    fail("there is no node {}{}", quote(name), did_you_mean(name, names));
  }

  std::unordered_map<std::string_view, NodeProto*> by_name_;
  std::vector<NodeProto*> unvisited_;
  int64_t output_count_ = 0;
};

}  // namespace

onnx::GraphProto needed_part(GraphDef graph, const std::vector<std::string>& outputs) {
  onnx::GraphProto part;
  part.outputs = outputs.empty() ? unconsumed(graph.nodes) : onnx::Names(outputs.begin(), outputs.end());
  Demand demand(graph.nodes);
  for (std::string_view& output : part.outputs) output = demand.need(output);
  for (NodeProto& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    if (node.op_type == "Placeholder") {
      onnx::blaming("input " + quote(node.name),
                    [&] { part.inputs.push_back(as_input(node, graph.producer)); });
    } else {
      part.nodes.push_back(std::move(node));
    }
  }
  return part;
}

}  // namespace ferrule::tf
