#include "passes/match.hpp"

#include <cstring>

#include "ops/packed_matmul.hpp"

namespace ferrule {
namespace {

/// How many significant bits a type has, its sign apart.
int precision_of(DType type) {
  if (is_float(type)) return float_format(type).mantissa_bits + 1;
  return type == DType::Bool ? 1 : bit_width(type) - (is_signed_integer(type) ? 1 : 0);
}

}  // namespace

const Node* applied(Value value, Fn fn) {
  const Node* node = value.producer<Elementwise>();
  return node && node->attrs<Elementwise>().fn == fn ? node : nullptr;
}

std::array<std::pair<Value, Value>, 2> both_orders(const Node& node) {
  return {{{node.input(0), node.input(1)}, {node.input(1), node.input(0)}}};
}

bool is_contraction(const Node& node) {
  return node.is<MatMul>() || node.is<PackedMatMul>() || node.is<Conv>() || node.is<ConvTranspose>();
}

Value viewed(Value value) {
  while (is_view(value.node())) value = value.node().input(0);
  return value;
}

Value unbroadcast(Value value) { return value.producer<Broadcast>() ? value.node().input(0) : value; }

const Blob* constant_of(Value value) {
  return value.producer<Constant>() ? &value.node().attrs<Constant>().value : nullptr;
}

bool is_private_constant(Value value) {
  const Blob* blob = constant_of(value);
  return blob && (blob->is_small() || value.has_one_user());
}

std::optional<double> splat_of(Value value) {
  const Blob* blob = constant_of(viewed(value));
  if (!blob || !blob->is_small() || blob->size() == 0) return std::nullopt;
  const Tensor tensor = blob->load();
  const int64_t width = byte_size(tensor.dtype());
  if (std::memcmp(tensor.data(), tensor.data() + width, tensor.bytes() - width) != 0) return std::nullopt;
  double number = 0;
  tensor.read(0, std::span(&number, 1));
  return number;
}

Scaled as_scaled(Value value) {
  if (!is_float(value.dtype())) return {value};
  if (const Node* product = applied(value, Fn::Mul)) {
    for (const auto& [x, factor] : both_orders(*product)) {
      if (const auto number = splat_of(factor)) return {x, *number};
    }
  } else if (const Node* quotient = applied(value, Fn::Div)) {
    if (const auto number = splat_of(quotient->input(1))) return {quotient->input(0), 1 / *number};
  }
  return {value};
}

bool is_lossless(DType from, DType to) {
  // Each lacks something of its own: infinities, a NaN, -0, or small values.
  if (is_storage_type(to)) return from == to;
  if (precision_of(from) > precision_of(to)) return false;
  if (is_float(from)) return is_float(to) && largest_finite(from) <= largest_finite(to);
  return !(is_signed_integer(from) && is_unsigned_integer(to));
}

}  // namespace ferrule
