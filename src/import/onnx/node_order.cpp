#include "import/onnx/node_order.hpp"

#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"

namespace ferrule::onnx {
namespace {

/// The node's inputs, and what its subgraphs take from around them.
Names names_read_by(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const GraphProto& graph = *attribute.graph;
    std::unordered_set<std::string_view> defined;
    Names read = graph.outputs;
    for (const ValueInfoProto& input : graph.inputs) defined.insert(input.name);
    for (const InitializerProto& initializer : graph.initializers) defined.insert(initializer.name);
    for (const NodeProto& inner : graph.nodes) {
      defined.insert(inner.outputs.begin(), inner.outputs.end());
      for (std::string_view name : names_read_by(inner)) read.push_back(name);
    }
    for (std::string_view name : read) {
      if (!defined.contains(name)) names.push_back(name);
    }
  }
  return names;
}

}  // namespace

std::vector<const NodeProto*> in_dependency_order(const GraphProto& graph) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (std::string_view name : graph.nodes[i].outputs) {
      if (!name.empty() && !producers.emplace(name, i).second) {
        fail("two nodes compute {}; the model is invalid, so export it again", quote(name));
      }
    }
  }
  enum class State : uint8_t { Unseen, Waiting, Placed };
  std::vector<State> states(graph.nodes.size(), State::Unseen);
  std::vector<const NodeProto*> order;
  std::vector<size_t> stack;
  for (size_t i = graph.nodes.size(); i-- > 0;) stack.push_back(i);
  while (!stack.empty()) {
    const size_t i = stack.back();
    if (states[i] != State::Unseen) {
      if (states[i] == State::Waiting) order.push_back(&graph.nodes[i]);
      states[i] = State::Placed;
      stack.pop_back();
      continue;
    }
    states[i] = State::Waiting;
    for (std::string_view name : names_read_by(graph.nodes[i])) {
      const auto producer = producers.find(name);
      if (producer == producers.end() || states[producer->second] == State::Placed) continue;
      if (states[producer->second] == State::Waiting) {
        fail("{} depends on itself; the model is invalid, so export it again", quote(name));
      }
      stack.push_back(producer->second);
    }
  }
  return order;
}

}  // namespace ferrule::onnx
