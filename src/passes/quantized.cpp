#include "passes/quantized.hpp"

#include <algorithm>

namespace ferrule {
namespace {

bool is_weight_for_codes(Value value) {
  return std::ranges::any_of(value.users(), [&](const Node* user) {
    return is_view(*user) ? is_weight_for_codes(user->output())
                          : reads_codes(*user) && user->input(1) == value;
  });
}

}  // namespace

const Node* dequantizer_of(Value value) {
  const Node* node = viewed(value).producer<Dequantize>();
  return node && is_quantized_operand(node->input(0).dtype()) ? node : nullptr;
}

bool reads_codes(const Node& node) {
  return (node.is<MatMul>() || node.is<Conv>()) && dequantizer_of(node.input(0)) &&
         !constant_of(viewed(dequantizer_of(node.input(0))->input(0)));
}

bool is_quantized_weight(const Node& node) {
  return node.is<Dequantize>() && dequantizer_of(node.output()) && is_weight_for_codes(node.output());
}

Value with_scaling(Builder& b, const Op& op, Value x, Value scale, Value zero) {
  Values operands = {x, b.broadcast(scale, x.shape())};
  if (zero) operands.push_back(b.broadcast(zero, x.shape()));
  return b.make(op, operands);
}

Value zero_point_of(const Node& quantizer) {
  return quantizer.inputs().size() == 3 ? unbroadcast(quantizer.input(2)) : Value();
}

}  // namespace ferrule
