// What the pass `narrow` would do, for whoever decides which nodes to keep from it.
#pragma once

#include "ir/graph.hpp"

namespace ferrule {

/// A node that would compute in 16 bits, and those of its operands and results that are f32 now.
struct Rounding {
  const Node* node;
  Values values;
};

/// In the graph's order.
std::vector<Rounding> roundings_in(const Graph& graph, DType narrow);

/// Those by which `Calibration::wide` knows the node. One that merges several of the model's has all of
/// theirs.
std::vector<std::string> names_in_model(const Node& node);

}  // namespace ferrule
