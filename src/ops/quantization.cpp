#include "ops/quantization.hpp"

#include <numeric>

namespace ferrule {
namespace {

void check_one_shape(const Types& inputs) {
  for (const Type& input : inputs) {
    if (input.shape != inputs[0].shape)
      fail("operands {} and {} differ in shape", to_string(inputs[0]), to_string(input));
    if (input.dtype == DType::Bool) fail("the operands must hold numbers, but one is {}", to_string(input));
  }
}

void check_arithmetic_float(std::string_view what, DType dtype) {
  if (!is_float(dtype) || is_storage_type(dtype))
    fail("{} must be a float of 16 bits or more, not {}", what, name_of(dtype));
}

/// The fewest bytes that hold a whole number of elements.
int64_t group_bytes(DType dtype) { return std::lcm(bit_width(dtype), 8) / 8; }

}  // namespace

Type infer(const Quantize& op, const Types& inputs) {
  check_one_shape(inputs);
  check_arithmetic_float("the precision", op.precision);
  if (op.to == DType::Bool) fail("cannot quantise to bool");
  return {op.to, inputs[0].shape};
}

Type infer(const Dequantize& op, const Types& inputs) {
  check_one_shape(inputs);
  if (op.to != DType::I32) check_arithmetic_float("the result", op.to);
  return {op.to, inputs[0].shape};
}

Type infer(const Unpack& op, const Types& inputs) {
  Type x = inputs[0];
  if (bit_width(op.to) >= 8) fail("{} fills whole bytes, so it is never packed", name_of(op.to));
  if (x.dtype != DType::U8 || x.rank() == 0 || !known_multiple(x.shape.back(), group_bytes(op.to))) {
    fail("{} is not rows of bytes that hold a whole number of {}", to_string(x), name_of(op.to));
  }
  x.shape.back() = floor_div(x.shape.back() * 8, bit_width(op.to));
  return {op.to, x.shape};
}

Value decompose(const Quantize& op, Builder& b, const Values& inputs) {
  Value y = b.div(b.cast(inputs[0], op.precision), b.cast(inputs[1], op.precision));
  // A region would otherwise keep the quotient at full width.
  if (is_narrow_float(op.precision)) y = b.cast(b.make(Cast{op.precision}, {y}), DType::F32);
  if (is_integer(op.to)) y = b.apply(Fn::Nearbyint, y);
  if (inputs.size() == 3) y = b.add(y, b.cast(inputs[2], y.dtype()));
  return is_float(op.to) && op.saturate ? saturating_cast(b, y, op.to) : b.cast(y, op.to);
}

Value decompose(const Dequantize& op, Builder& b, const Values& inputs) {
  const DType wide = widened(op.to);
  Value y = b.cast(inputs[0], wide);
  if (inputs.size() == 3) y = b.sub(y, b.cast(inputs[2], wide));
  return b.cast(b.mul(y, b.cast(inputs[1], wide)), op.to);
}

Value decompose(const Unpack& op, Builder& b, const Values& inputs) {
  const int64_t bits = bit_width(op.to), bytes = group_bytes(op.to), axis = inputs[0].rank();
  Dims grouped = inputs[0].shape();
  grouped.back() = floor_div(grouped.back(), bytes);
  grouped.emplace_back(bytes);
  const Value groups = b.cast(b.reshape(inputs[0], grouped), bytes == 1 ? DType::U8 : DType::U32);
  Value words = b.slice(groups, axis, 0, 1);
  for (int64_t i = 1; i < bytes; ++i) {
    const Value next = b.apply(Fn::ShiftLeft, b.slice(groups, axis, i, 1), b.integer(words.dtype(), 8 * i));
    words = b.apply(Fn::Or, words, next);
  }
  Ints shifts;
  for (int64_t shift = 0; shift < 8 * bytes; shift += bits) shifts.push_back(shift);
  const Value places = b.constant(Tensor::from_integers(words.dtype(), {std::ssize(shifts)}, shifts));
  const Value codes =
      b.apply(Fn::And, b.apply(Fn::ShiftRight, words, places), b.integer(words.dtype(), (1 << bits) - 1));
  return b.reshape(b.make(Bitcast{op.to}, {b.cast(codes, DType::U8)}), infer(op, {inputs[0].type()}).shape);
}

Value saturating_cast(Builder& b, Value x, DType to) {
  const double largest = largest_finite(to);
  const Value wide = b.cast(x, x.dtype() == DType::F64 ? DType::F64 : DType::F32);
  return b.cast(b.apply(Fn::Min, b.apply(Fn::Max, wide, -largest), largest), to);
}

}  // namespace ferrule
