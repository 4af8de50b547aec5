// The composites of quantised models. They stay whole through simplification, so that no rewrite changes
// their rounding and a solver can recognise `matmul(x, dequantize(unpack(weights), scale))`.
#pragma once

#include "ops/builder.hpp"

namespace ferrule {

/// `x / scale + zero` as `to`, for (x, scale) and an optional zero of type `to`, all of one shape. For an
/// integer result the quotient is rounded to nearest even before the zero is added, and the sum saturates.
struct Quantize {
  static const OpKind kind;
  DType to = DType::I8;
  /// The type of the division, which is rounded correctly.
  DType precision = DType::F32;
  /// Whether a float result past its range is the largest finite value, or what a Cast gives.
  bool saturate = true;
  void fields(Fields& f) { f("to", to), f("precision", precision), f("saturate", saturate); }
};

/// `(x - zero) * scale` as `to`, a float or I32, for (x, scale) and an optional zero, all of one shape.
struct Dequantize {
  static const OpKind kind;
  DType to = DType::F32;
  /// The result is weights whose product the model allows to be `coarse`, as PackedMatMul means it.
  bool coarse = false;
  void fields(Fields& f) { f("to", to), f("coarse", coarse); }
};

/// Reads each row of u8[..., n] as `8 * n / bit_width(to)` elements, the first in the lowest bits.
struct Unpack {
  static const OpKind kind;
  DType to = DType::U4;
  void fields(Fields& f) { f("to", to); }
};

Type infer(const Quantize& op, const Types& inputs);
Type infer(const Dequantize& op, const Types& inputs);
Type infer(const Unpack& op, const Types& inputs);

Value decompose(const Quantize& op, Builder& b, const Values& inputs);
Value decompose(const Dequantize& op, Builder& b, const Values& inputs);
Value decompose(const Unpack& op, Builder& b, const Values& inputs);

/// A cast to a float type that gives its largest finite value for anything larger. NaN stays NaN.
Value saturating_cast(Builder& b, Value x, DType to);

}  // namespace ferrule
