// What the pass `narrow` would do, for whoever decides which nodes to keep from it.
#pragma once

#include <set>

#include "ir/graph.hpp"

namespace ferrule {

/// A node that would compute in 16 bits, and those of its operands and results that are f32 now.
struct Rounding {
  const Node* node;
  Values values;
};

/// In the graph's order.
std::vector<Rounding> roundings_in(const Graph& graph, DType narrow);

/// The narrowed graph at its least accurate: each of those roundings happens, even within a fused step, which
/// some targets would compute in f32 throughout.
Graph with_every_rounding(const Graph& graph, DType narrow, const std::set<std::string>& wide);

/// Those by which `Calibration::wide` knows the node. One that merges several of the model's has all of
/// theirs.
std::vector<std::string> names_in_model(const Node& node);

}  // namespace ferrule
