// Takes one size symbol away from the host. Each axis that depends on it is stored at its largest, and holds
// anything beyond its real size; whatever reads along such an axis learns that size from a number on the
// device. So the symbol's value changes no shape, grid or offset.
#pragma once

#include "ops/builder.hpp"

namespace ferrule::decode {

class Padder {
 public:
  /// `value` is an i64[] that stands for `symbol`, and is at most `largest`.
  Padder(Builder& b, Dim symbol, Dim largest, Value value)
      : b_(b), symbol_(symbol), largest_(largest), value_(value) {}

  bool affects(const Node& node) const;
  /// The result of a primitive that it affects, from padded operands. Any other operator is an InputError.
  Value rebuild(const Node& node, Values operands) const;

 private:
  bool varies(Dim size) const { return depends_on(size, symbol_); }
  Dim padded(Dim size) const;
  Dims padded(Dims shape) const;
  /// An i64[].
  Value number(Dim formula) const;

  /// `x` with `fill` beyond the real `shape` along `axis`.
  Value masked(Value x, const Dims& shape, int64_t axis, Value fill) const;
  /// The slices of `x` at these positions, of which those out of range give anything.
  Value picked(Value x, int64_t axis, Value positions) const;
  /// `around`, with the `size` slices of `x` from `start` on.
  Value placed(Value x, int64_t axis, Dim start, Dim size, Value around) const;

  Value reshape(const Node& node, Value x) const;
  Value slice(const Node& node, Value x) const;
  Value pad(const Node& node, Value x, Value fill) const;
  Value concat(const Node& node, const Values& parts) const;
  Value gather(const Node& node, Values operands) const;
  Value reduce(const Node& node, Value x) const;

  Builder& b_;
  Dim symbol_, largest_;
  Value value_;
};

}  // namespace ferrule::decode
