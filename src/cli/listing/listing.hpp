// A graph or a plan, reduced to what a viewer shows of it.
#pragma once

#include "runtime/program.hpp"

namespace ferrule::cli {

struct Item;

struct ItemResult {
  size_t item;
  int result;
};

struct Listing {
  /// Operands come before their users.
  std::vector<Item> items;

  const Type& type_of(ItemResult operand) const;
};

struct Item {
  enum class Kind { Input, Constant, Operation, Output };

  Kind kind;
  /// "conv", or a step's "conv_add_relu".
  std::string op;
  /// A node's attributes, or a step's solver.
  std::string detail = {};
  /// An input's or an output's own, or those of the user's nodes.
  std::vector<std::string> names = {};
  std::vector<ItemResult> operands = {};
  /// Of its results, or of the output.
  Types types = {};
  std::vector<Listing> bodies = {};
};

inline const Type& Listing::type_of(ItemResult operand) const {
  return items[operand.item].types[operand.result];
}

Listing listing_of(const Graph& graph);
/// `steps` are the plan's as they are bound, or none.
Listing listing_of(const Plan& plan, std::span<const BoundStep> steps);

/// For Graphviz. A brief label is an operator or a name alone.
std::string to_dot(const Listing& listing, bool brief);
std::string to_json(const Listing& listing);
/// An ONNX file of our own operators and no weights, which a viewer such as Netron opens.
std::string to_onnx(const Listing& listing);

}  // namespace ferrule::cli
