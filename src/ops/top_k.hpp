#pragma once

#include "ops/builder.hpp"

namespace ferrule {

struct Operands;

/// [..., n] gives i64[..., k]: the positions of the k largest (or smallest) elements of each row, best first.
/// Equal elements keep their order, and a NaN is larger than any number. With k = n it is a stable sort.
struct TopK {
  static const OpKind kind;
  Dim k = 1;
  bool largest = true;
  void fields(Fields& f) { f("k", k), f("largest", largest); }
};

Type infer(const TopK& op, const Types& inputs);
void run_loops(const TopK& op, const Operands& at);

/// TopK along any axis, with the guard that `k` needs.
Value top_k(Builder& b, Value x, int64_t axis, Dim k, bool largest = true);

/// Each element comes from its own position in `data`, except along `axis`.
Value take_along(Builder& b, Value data, int64_t axis, Value indices);
/// The coordinates that `take_along` reads.
Values coordinates_along(Builder& b, int64_t axis, Value indices);

}  // namespace ferrule
