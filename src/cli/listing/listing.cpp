#include "cli/listing/listing.hpp"

#include "ops/control.hpp"
#include "ops/text.hpp"

namespace ferrule::cli {
namespace {

Item item_of(const Node& node) {
  const auto* constant = node.op().as<Constant>();
  Item item = {.kind = constant != nullptr ? Item::Kind::Constant : Item::Kind::Operation,
               .types = node.types()};
  if (!node.name().empty()) item.names = {node.name()};
  constexpr int64_t most_values_shown = 8;
  const bool is_weight = constant != nullptr && constant->value.size() > most_values_shown;
  // "transpose[perm=[1, 0]]".
  const std::string text = is_weight ? "constant" : to_string(node.op());
  item.op = text.substr(0, text.find('['));
  if (item.op != text) item.detail = text.substr(item.op.size() + 1, text.size() - item.op.size() - 2);
  for (const Body& body : bodies_of(node.op())) item.bodies.push_back(listing_of(*body));
  return item;
}

}  // namespace

Listing listing_of(const Graph& graph) {
  Listing listing;
  std::vector<size_t> item_of_node(graph.node_limit());
  const auto operand = [&](Value value) {
    return ItemResult{item_of_node[value.node().id()], value.index()};
  };
  for (const auto& [name, value] : graph.inputs()) {
    item_of_node[value.node().id()] = listing.items.size();
    listing.items.push_back(
        {.kind = Item::Kind::Input, .op = "input", .names = {name}, .types = {value.type()}});
  }
  for (const Node* node : graph.sorted()) {
    if (node->is<Parameter>()) continue;
    item_of_node[node->id()] = listing.items.size();
    Item& item = listing.items.emplace_back(item_of(*node));
    for (const Value input : node->inputs()) item.operands.push_back(operand(input));
  }
  for (const auto& [name, value] : graph.outputs()) {
    listing.items.push_back({.kind = Item::Kind::Output,
                             .op = "output",
                             .names = {name},
                             .operands = {operand(value)},
                             .types = {value.type()}});
  }
  return listing;
}

Listing listing_of(const Plan& plan, std::span<const BoundStep> steps) {
  Listing listing;
  std::vector<std::optional<ItemResult>> sources(plan.buffers.size());
  // What neither an input nor a step provides is a constant, or empty.
  const auto operand = [&](int buffer) {
    if (!sources[buffer]) {
      sources[buffer] = ItemResult{listing.items.size(), 0};
      listing.items.push_back(
          {.kind = Item::Kind::Constant, .op = "constant", .types = {plan.buffers[buffer].type}});
    }
    return *sources[buffer];
  };
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const Signature::Entry& input = plan.signature.inputs[i];
    sources[plan.inputs[i]] = ItemResult{listing.items.size(), 0};
    listing.items.push_back(
        {.kind = Item::Kind::Input, .op = "input", .names = {input.name}, .types = {input.type}});
  }
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    Item item = {.kind = Item::Kind::Operation, .op = step.group, .names = step.node_names};
    if (!steps.empty()) item.detail = steps[i].solver;
    for (const int buffer : step.inputs) item.operands.push_back(operand(buffer));
    for (const int buffer : step.outputs) {
      sources[buffer] = ItemResult{listing.items.size(), static_cast<int>(item.types.size())};
      item.types.push_back(plan.buffers[buffer].type);
    }
    for (const Plan& body : step.bodies) item.bodies.push_back(listing_of(body, {}));
    listing.items.push_back(std::move(item));
  }
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    const Signature::Entry& output = plan.signature.outputs[i];
    const ItemResult source = operand(plan.outputs[i]);
    listing.items.push_back({.kind = Item::Kind::Output,
                             .op = "output",
                             .names = {output.name},
                             .operands = {source},
                             .types = {output.type}});
  }
  return listing;
}

}  // namespace ferrule::cli
