// The graph's text form. `parse_graph(print_graph(g, Constants::Exact))` prints the same text again.
//
//   symbol batch in [1, 64]
//   input %x: f32[batch, 4]
//   guard batch - 2 >= 0 "why it must hold"
//   %0 = constant[value=f32[1, 4]{1, 2, 3, 4}] -> f32[1, 4]
//   %1 = broadcast[shape=[batch, 4]](%0) -> f32[batch, 4]
//   %2 = add(%x, %1) -> f32[batch, 4]  # "the user's node"
//   output y = %2
//
// Text written by hand may be shorter:
//
//   %y = relu(add(%x, f32[4]{1, 2, 3, 4}))   calls nest, and elementwise operands broadcast as in NumPy
//   %z = mul(%y, 0.5)                        a number takes the type of the operand beside it
//   output s = reduce[sum, [1]](%z)          attributes in their order need no names
//   f32[8, 3]{0.5}                           one value fills a constant
//   f32[8, 3]{random 7}                      seeded; `{random 7 in [0, 4]}` gives the range too
//
// A control operator names its bodies, which stand before the statements of the graph around them:
//
//   body twice
//     input %v: f32[4]
//     output v = add(%v, %v)
//   end
//   output y = loop[n, twice, 1, results=[f32[4]]](%x)
//
// Result types and attributes at their defaults may be left out. Strides, dilations and steps default to 1,
// pads and starts to 0. A statement goes on over lines while a bracket is open. `#` starts a comment, and one
// that is a quoted text names the statement's nodes.
#pragma once

#include "ir/graph.hpp"

namespace ferrule {

enum class Constants {
  /// Beyond 16 differing elements, a digest or an ellipsis stands for the values. That cannot be parsed.
  Elided,
  Exact,
};

std::string print_graph(const Graph& graph, Constants constants = Constants::Elided);
/// An error names its line.
Graph parse_graph(std::string_view text);

/// "transpose[perm=[1, 0]]".
std::string to_string(const Op& op);

}  // namespace ferrule
