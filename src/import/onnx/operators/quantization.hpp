// What the standard's quantised operators share with the vendors'.
#pragma once

#include "import/onnx/operators/common.hpp"
#include "ops/quantization.hpp"

namespace ferrule::onnx {

/// A scale and a zero point, which broadcast over the tensor that they describe. The zero may be null.
struct Scaling {
  Value scale, zero;
};

/// Inputs `first` and `first + 1`, of one element each.
Scaling tensor_scaling(Builder& b, const Call& call, size_t first);
/// `parameter` with each element repeated for its block of `x` along the axis. Null stays null.
Value for_blocks(Builder& b, Value parameter, Value x, int64_t axis, int64_t block_size);

Value quantized(Builder& b, Value x, const Scaling& scaling, const Quantize& op);
Value dequantized(Builder& b, Value x, const Scaling& scaling, DType to = DType::F32);

/// An operand of an integer product. Any of its scaling may be null.
struct Factor {
  Value x;
  Scaling scaling;
};

/// The u8 form of `x` whose range just holds all its values, and 0.
Factor dynamically_quantized(Builder& b, Value x);
/// A matrix whose scaling is for the whole of it, or for each of its rows; and the same with columns.
Factor left_factor(Builder& b, Value x, Value scale, Value zero);
Factor right_factor(Builder& b, Value x, Value scale, Value zero);
/// The exact i32 product, zero points taken off.
Value integer_matmul(Builder& b, const Factor& left, const Factor& right);
/// The f32 worth of one unit of that product.
Value product_scale(Builder& b, const Factor& left, const Factor& right);
/// An i32 sum, one unit of which is worth `unit`, in the output's scaling.
Value requantized(Builder& b, Value sum, Value unit, const Scaling& output, DType to);

}  // namespace ferrule::onnx
