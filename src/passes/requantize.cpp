// Moves and simplifies the quantisers between 8-bit layers, so that each ends up in an epilogue.
#include <algorithm>
#include <cmath>

#include "passes/quantized.hpp"

namespace ferrule {
namespace {

/// One positive scale and one zero point for a whole tensor, known now.
struct Steps {
  double scale, zero;
  bool operator==(const Steps&) const = default;
};

std::optional<Steps> steps_of(const Node& quantizer) {
  const std::optional<double> scale = splat_of(quantizer.input(1));
  const std::optional<double> zero = zero_point_of(quantizer) ? splat_of(quantizer.input(2)) : 0;
  if (!scale || !zero || !(*scale > 0x1p-60 && *scale < 0x1p60)) return std::nullopt;
  return Steps{*scale, *zero};
}

/// The quantiser's work, on another tensor.
Value quantize_like(Builder& b, const Node& quantizer, Value x, const Steps& steps) {
  const auto& op = quantizer.attrs<Quantize>();
  return with_scaling(b, op, x, b.scalar(quantizer.input(1).dtype(), steps.scale),
                      steps.zero == 0 ? Value() : b.scalar(op.to, steps.zero));
}

std::optional<Value> make_codes_unsigned(Builder& b, const Node& node) {
  const Node* quantizer = node.input(0).producer<Quantize>();
  if (!quantizer || node.input(0).dtype() != DType::I8 || !zero_point_of(node) || !zero_point_of(*quantizer))
    return std::nullopt;
  const auto has_zero_point = [](const Node* user) {
    return user->is<Dequantize>() && zero_point_of(*user) && splat_of(user->input(2)).value_or(0) != 0;
  };
  if (node.input(0).is_graph_output() || !std::ranges::all_of(node.input(0).users(), has_zero_point))
    return std::nullopt;
  const auto shifted = [&](Value zero) {
    return b.cast(b.add(b.cast(unbroadcast(zero), DType::I32), 128.0), DType::U8);
  };
  Quantize op = quantizer->attrs<Quantize>();
  op.to = DType::U8;
  const Value codes =
      with_scaling(b, op, quantizer->input(0), quantizer->input(1), shifted(quantizer->input(2)));
  return with_scaling(b, node.op(), codes, node.input(1), shifted(node.input(2)));
}

/// quantize(dequantize(codes)) -> codes, for the same steps.
std::optional<Value> cancel_quantizers(Builder&, const Node& node) {
  const Node* inner = node.input(0).producer<Dequantize>();
  const bool is_exact = node.input(0).dtype() == DType::F32 && node.attrs<Quantize>().precision == DType::F32;
  if (!inner || !is_exact || !is_byte_integer(node.output().dtype()) ||
      inner->input(0).dtype() != node.output().dtype() || !steps_of(node) ||
      steps_of(node) != steps_of(*inner))
    return std::nullopt;
  return inner->input(0);
}

/// quantize(f(x)) -> f(quantize(x)), where f only moves or selects.
std::optional<Value> quantize_earlier(Builder& b, const Node& node) {
  const Node& source = node.input(0).node();
  const auto* pool = source.op().as<WindowReduce>();
  const bool selects = pool && pool->reduction == ReduceKind::Max && is_integer(node.output().dtype());
  const bool moves =
      source.is<Reshape>() || source.is<Transpose>() || source.is<Pad>() || source.is<Concat>();
  const std::optional<Steps> steps = steps_of(node);
  if (!(selects || moves) || !steps || !node.input(0).has_one_user() ||
      !is_quantized_operand(node.output().dtype()))
    return std::nullopt;
  Values operands;
  for (const Value x : source.inputs()) operands.push_back(quantize_like(b, node, x, *steps));
  return b.graph().add(source.op(), operands, source.name()).output();
}

/// `x / divisor` with no division left to do in a run, for a positive divisor.
std::optional<Value> divided(Builder& b, Value x, double divisor, int depth = 0) {
  constexpr int deepest = 8;
  const Node& node = x.node();
  if (constant_of(unbroadcast(x))) return b.broadcast(b.div(unbroadcast(x), divisor), x.shape());
  Values operands = node.inputs();
  if (node.is<Dequantize>()) {
    if (operands[1].dtype() != DType::F32) return std::nullopt;
    operands[1] = b.broadcast(b.div(unbroadcast(operands[1]), divisor), x.shape());
  } else {
    constexpr Fn homogeneous[] = {Fn::Add, Fn::Sub, Fn::Relu, Fn::Min, Fn::Max};
    const bool commutes =
        node.is<Reshape>() || std::ranges::any_of(homogeneous, [&](Fn fn) { return applied(x, fn); });
    if (!commutes || !x.has_one_user() || depth == deepest) return std::nullopt;
    for (Value& operand : operands) {
      const std::optional<Value> part = divided(b, operand, divisor, depth + 1);
      if (!part) return std::nullopt;
      operand = *part;
    }
  }
  return b.graph().add(node.op(), operands, node.name()).output();
}

std::optional<Value> fold_division(Builder& b, const Node& node, bool may_use_reciprocals) {
  const std::optional<Steps> steps = steps_of(node);
  const Value x = node.input(0);
  if (!steps || steps->scale == 1 || node.attrs<Quantize>().precision != DType::F32) return std::nullopt;
  std::optional<Value> quotient = x.dtype() == DType::F32 ? divided(b, x, steps->scale) : std::nullopt;
  if (!quotient && !may_use_reciprocals) return std::nullopt;
  if (!quotient) quotient = b.make(Dequantize{}, {x, b.full({DType::F32, x.shape()}, 1 / steps->scale)});
  return quantize_like(b, node, *quotient, {1, steps->zero});
}

}  // namespace

Rules unsigned_code_rules() {
  return {{"make_codes_unsigned", Dequantize::kind, Accuracy::Exact, make_codes_unsigned}};
}

Rules early_quantizer_rules() {
  return {{"cancel_quantizers", Quantize::kind, Accuracy::Exact, cancel_quantizers},
          {"quantize_earlier", Quantize::kind, Accuracy::Exact, quantize_earlier}};
}

Rules requantization_rules(bool may_use_reciprocals) {
  const auto fold = [=](Builder& b, const Node& node) { return fold_division(b, node, may_use_reciprocals); };
  return {{"fold_quantizer_scale", Quantize::kind, Accuracy::Rounding, fold}};
}

}  // namespace ferrule
