// Quantisers, and the products of quantised tensors, which are summed exactly in i32.
#include "import/onnx/operators/quantization.hpp"

#include "import/onnx/operators/delegate.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {
namespace {

/// A parameter of one element has rank 0; a list runs along `axis` of `x`.
Value along(Builder& b, Value parameter, Value x, int64_t axis) {
  if (!parameter) return parameter;
  if (parameter.type().size() == 1) return b.reshape(parameter, {});
  return parameter.rank() == 1 ? aligned_to(b, parameter, checked_axis(axis, x.rank()), x.rank()) : parameter;
}

Values operands_of(Builder& b, Value x, const Scaling& scaling) {
  Values operands = {x, b.broadcast(scaling.scale, x.shape())};
  if (scaling.zero) operands.push_back(b.broadcast(scaling.zero, x.shape()));
  return operands;
}

void expect_zero_type(Value zero, DType dtype) {
  if (zero && zero.dtype() != dtype)
    fail("the zero point is {} but must be {}", name_of(zero.dtype()), name_of(dtype));
}

/// The type that an attribute names. 0 means none.
DType stated_type(const Call& call, std::string_view name, DType absent) {
  return call.integer(name, 0) == 0 ? absent : element_type(call.integer(name));
}

/// Inputs 1 and 2: for the tensor, for each position along an axis, or for each block along one.
Scaling linear_scaling(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const int64_t block_size = call.integer("block_size", 0);
  const auto spread = [&](size_t i) {
    if (block_size != 0 && call.input(i).type().size() != 1)
      return for_blocks(b, call.input(i), x, call.axis(x.rank(), 1), block_size);
    const int most_axes = call.input(i).type().size() == 1 ? max_rank : 1;
    return along(b, call.input(i, 0, most_axes), x, x.rank() == 1 ? 0 : call.integer("axis", 1));
  };
  return {spread(1), call.has_input(2) ? spread(2) : Value()};
}

Results quantize_linear(Builder& b, const Call& call) {
  const Scaling scaling = linear_scaling(b, call);
  const DType to = stated_type(call, "output_dtype", scaling.zero ? scaling.zero.dtype() : DType::U8);
  expect_zero_type(scaling.zero, to);
  // No division is done in an integer or a storage type, so one that holds all their values stands in.
  const DType stated = stated_type(call, "precision", scaling.scale.dtype());
  const DType precision = is_integer(stated) ? DType::F64 : is_storage_type(stated) ? DType::F32 : stated;
  return quantized(b, call.input(0), scaling, {to, precision, call.flag("saturate", true)});
}

Results dequantize_linear(Builder& b, const Call& call) {
  const Scaling scaling = linear_scaling(b, call);
  expect_zero_type(scaling.zero, call.input(0).dtype());
  const DType scale = scaling.scale.dtype();
  return dequantized(b, call.input(0), scaling,
                     stated_type(call, "output_dtype", is_storage_type(scale) ? DType::F32 : scale));
}

Results dynamic_quantize_linear(Builder& b, const Call& call) {
  const auto [y, scaling] = dynamically_quantized(b, call.input(0));
  return {y, scaling.scale, scaling.zero};
}

Value centered(Builder& b, const Factor& factor) {
  const auto& [x, scaling] = factor;
  if (!is_integer(x.dtype()) || bit_width(x.dtype()) > 16)
    fail("an operand is {} but must hold integers of 8 bits", to_string(x.type()));
  expect_zero_type(scaling.zero, x.dtype());
  return dequantized(b, x, {b.integer(DType::I32, 1), scaling.zero}, DType::I32);
}

Results matmul_integer(Builder& b, const Call& call) {
  const Factor left = left_factor(b, call.input(0, 1), {}, optional_input(call, 2));
  return integer_matmul(b, left, right_factor(b, call.input(1, 1), {}, optional_input(call, 3)));
}

Results qlinear_matmul(Builder& b, const Call& call) {
  const Factor left = left_factor(b, call.input(0, 1), call.input(1), call.input(2));
  const Factor right = right_factor(b, call.input(3, 1), call.input(4), call.input(5));
  const Scaling output = tensor_scaling(b, call, 6);
  const DType to = call.input(7).dtype();
  if (is_float(left.x.dtype()) || is_float(right.x.dtype())) {
    const Value real_left = dequantized(b, left.x, left.scaling);
    return quantized(b, b.matmul(real_left, dequantized(b, right.x, right.scaling)), output, {to});
  }
  const Value sum = integer_matmul(b, left, right);
  return requantized(b, sum, product_scale(b, left, right), output, to);
}

/// The image is padded once its zero point is off, which is padding it with that point.
Value integer_conv(Builder& b, const Call& call, Value x, Value x_zero, Value w, Value w_zero, Value bias) {
  const Value image = centered(b, {x, {.zero = along(b, x_zero, x, 1)}});
  return standard(b, call, "Conv", {image, centered(b, {w, {.zero = along(b, w_zero, w, 0)}}), bias})[0];
}

Results conv_integer(Builder& b, const Call& call) {
  const Value x = call.input(0, 3), w = call.input(1, x.rank(), x.rank());
  return integer_conv(b, call, x, optional_input(call, 2), w, optional_input(call, 3), {});
}

Results qlinear_conv(Builder& b, const Call& call) {
  const Value x = call.input(0, 3), w = call.input(3, x.rank(), x.rank());
  const Value bias = call.has_input(8) ? call.input(8, 1, 1) : Value();
  const Value sum = integer_conv(b, call, x, call.scalar_input(b, 2), w, call.input(5, 0, 1), bias);
  const Value unit =
      product_scale(b, {x, {call.scalar_input(b, 1)}}, {w, {along(b, call.input(4, 0, 1), sum, 1)}});
  return requantized(b, sum, unit, tensor_scaling(b, call, 6), call.input(7).dtype());
}

}  // namespace

Scaling tensor_scaling(Builder& b, const Call& call, size_t first) {
  return {call.scalar_input(b, first), call.has_input(first + 1) ? call.scalar_input(b, first + 1) : Value()};
}

Value for_blocks(Builder& b, Value parameter, Value x, int64_t axis, int64_t block_size) {
  if (!parameter) return parameter;
  const Dim blocks = ceil_div(x.dim(axis), expect_positive("block_size", block_size));
  if (parameter.rank() != x.rank() || known_ne(parameter.dim(axis), blocks)) {
    fail("{} in blocks of {} along axis {} cannot take scales or zero points of {}", to_string(x.type()),
         block_size, axis, to_string(parameter.type()));
  }
  b.assume_equal(parameter.dim(axis), blocks);
  if (blocks == 1) return parameter;
  return b.slice(repeat_axis(b, parameter, axis, 1, block_size), axis, 0, x.dim(axis));
}

Value quantized(Builder& b, Value x, const Scaling& scaling, const Quantize& op) {
  return b.make(op, operands_of(b, x, scaling));
}

Value dequantized(Builder& b, Value x, const Scaling& scaling, DType to) {
  return b.make(Dequantize{to}, operands_of(b, x, scaling));
}

Factor dynamically_quantized(Builder& b, Value x) {
  if (!is_float(x.dtype())) fail("the input is {} but must hold floats", to_string(x.type()));
  const auto extreme = [&](ReduceKind kind, Fn fn) {
    return b.apply(fn, b.reshape(b.reduce(kind, widen(b, x), axis_range(0, x.rank())), {}), 0.0);
  };
  const Value lowest = extreme(ReduceKind::Min, Fn::Min);
  const Value range = b.sub(extreme(ReduceKind::Max, Fn::Max), lowest);
  const Value step = b.div(range, 255.0);
  const Value scale = b.where(b.apply(Fn::Equal, range, 0.0), b.scalar(range.dtype(), 1), step);
  const Scaling scaling = {scale, quantized(b, b.apply(Fn::Neg, lowest), {scale}, {DType::U8})};
  return {quantized(b, x, scaling, {DType::U8}), scaling};
}

Factor left_factor(Builder& b, Value x, Value scale, Value zero) {
  return {x, {along(b, scale, x, -2), along(b, zero, x, -2)}};
}

Factor right_factor(Builder& b, Value x, Value scale, Value zero) {
  return {x, {along(b, scale, x, -1), along(b, zero, x, -1)}};
}

Value integer_matmul(Builder& b, const Factor& left, const Factor& right) {
  const Value rows = centered(b, left);
  return b.matmul(rows, centered(b, right));
}

Value product_scale(Builder& b, const Factor& left, const Factor& right) {
  const Value first = b.cast(left.scaling.scale, DType::F32);
  return b.mul(first, b.cast(right.scaling.scale, DType::F32));
}

Value requantized(Builder& b, Value sum, Value unit, const Scaling& output, DType to) {
  // One multiplier, and so one rounding before the last, as in ONNX's reference and in ONNX Runtime.
  const Value multiplier = b.div(unit, b.cast(output.scale, DType::F32));
  const Value steps = dequantized(b, sum, {multiplier});
  return quantized(b, steps, {b.scalar(DType::F32, 1), output.zero}, {to});
}

Importers quantization_importers() {
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear},
  };
}

}  // namespace ferrule::onnx
