// The graph's text form. `parse_graph(print_graph(g))` prints the same text again.
//
//   input %x: f32[batch, 4]
//   %0 = constant[value=f32[1, 4]{1, 2, 3, 4}] -> f32[1, 4]
//   %1 = broadcast[shape=[batch, 4]](%0) -> f32[batch, 4]
//   %2 = add(%x, %1) -> f32[batch, 4]  # "the user's node"
//   output y = %2
#pragma once

#include "ir/graph.hpp"

namespace ferrule {

std::string print_graph(const Graph& graph);
/// Result types, and attributes at their defaults, may be left out. An error names its line.
Graph parse_graph(std::string_view text);

/// "transpose[perm=[1, 0]]".
std::string to_string(const Op& op);

}  // namespace ferrule
