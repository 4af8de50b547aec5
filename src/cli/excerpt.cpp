#include "cli/excerpt.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/ops.hpp"

namespace ferrule::cli {
namespace {

bool is_view_of_constant(const Node& node) {
  const bool is_view = node.is<Reshape>() || node.is<Transpose>() || node.is<Broadcast>() || node.is<Cast>();
  return is_view ? is_view_of_constant(node.input(0).node()) : node.is<Constant>();
}

class Copier {
 public:
  explicit Copier(const Graph& whole) : whole_(whole) {}

  Excerpt copy(std::span<const Node* const> nodes) && {
    // Symbols get their sizes from the inputs that carry them, whether or not the nodes read those.
    for (const auto& [name, value] : whole_.inputs()) {
      if (!is_static(value.shape()) || std::ranges::count(nodes, &value.node()) > 0) add_input(name, value);
    }
    // Any others get theirs as in the whole graph, from the control operators before them.
    const std::vector<const Node*> all = whole_.sorted();
    const auto first = std::ranges::find(all, nodes.front());
    for (const Node* node : std::span(all.begin(), first)) {
      if (node->op().is_control()) add_node(*node);
    }
    for (const Guard& guard : whole_.guards()) result_.graph.assume(guard.margin, guard.reason);
    for (const Node* node : nodes) {
      if (!node->is<Parameter>()) add_node(*node);
    }
    const Node& last = *nodes.back();
    for (Value value : last.outputs()) {
      result_.graph.add_output(last.name().empty() ? "output" : last.name(), copies_.at(value));
    }
    result_.graph.remove_dead();
    return std::move(result_);
  }

 private:
  void add_input(const std::string& name, Value value) {
    copies_[value] = result_.graph.add_input(name, value.type());
    result_.sources.push_back(value);
  }

  void add_node(const Node& node) {
    Values operands;
    for (Value operand : node.inputs()) {
      if (!copies_.contains(operand)) bring_in(operand);
      operands.push_back(copies_.at(operand));
    }
    const Node& copy = result_.graph.add(node.op(), operands, node.name());
    for (Value value : node.outputs()) copies_[value] = copy.output(value.index());
  }

  void bring_in(Value value) {
    if (is_view_of_constant(value.node())) return add_node(value.node());
    const std::vector<Port>& ports = whole_.inputs();
    const auto port = std::ranges::find(ports, value, &Port::value);
    if (port != ports.end()) return add_input(port->name, value);
    std::string name = format("x{}", result_.sources.size());
    while (std::ranges::count(ports, name, &Port::name) > 0) name += '_';
    add_input(name, value);
  }

  const Graph& whole_;
  std::unordered_map<Value, Value> copies_;
  Excerpt result_;
};

}  // namespace

Excerpt excerpt(const Graph& whole, std::span<const Node* const> nodes) { return Copier(whole).copy(nodes); }

std::string describe_node(const Node& node) {
  const auto* elementwise = node.op().as<Elementwise>();
  const std::string_view op = elementwise ? name_of(elementwise->fn) : node.op().name();
  return node.name().empty() ? format("unnamed node ({})", op)
                             : format("node {} ({})", quote(node.name()), op);
}

}  // namespace ferrule::cli
