// The device's part of choosing elements by their values. Both results have fixed sizes; `read_sizes` then
// tells the host how many were chosen.
#pragma once

#include "ops/ops.hpp"

namespace ferrule {

struct Operands;

/// bool[n] gives i64[n]: the positions of the true elements in order, and then zeros.
struct NonZero {
  static const OpKind kind;
  void fields(Fields&) {}
};

/// Non-maximum suppression in each of G groups. (boxes f32[G, N, 4], eligible bool[G, N], threshold f32[],
/// limit i64[]) gives bool[G, N]. Eligible boxes are kept in order, up to the limit, unless the intersection
/// over union with a kept one is above the threshold. A box is its two lower coordinates, then its two upper
/// ones.
struct Suppress {
  static const OpKind kind;
  void fields(Fields&) {}
};

Type infer(const NonZero& op, const Types& inputs);
Type infer(const Suppress& op, const Types& inputs);
void run_loops(const NonZero& op, const Operands& at);
void run_loops(const Suppress& op, const Operands& at);

}  // namespace ferrule
