// Activations that are formulas of the scalar functions.
#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {
namespace {

Value below_zero(Builder& b, Value x, Value replacement) {
  return b.where(b.apply(Fn::Less, x, 0.0), replacement, x);
}

Value leaky_relu(Builder& b, Value x, const Call& call) {
  return below_zero(b, x, b.mul(x, call.real("alpha", 0.01F)));
}

Results prelu(Builder& b, const Call& call) {
  const Value x = call.input(0);
  // Before opset 7 there is one slope for each channel.
  const bool by_channel = call.opset < 7 && call.input(1).rank() == 1 && x.rank() > 1;
  return below_zero(b, x, b.mul(x, by_channel ? aligned_to(b, call.input(1), 1, x.rank()) : call.input(1)));
}

Value elu(Builder& b, Value x, const Call& call) {
  return below_zero(b, x, scaled(b, b.apply(Fn::Expm1, x), call.real("alpha", 1)));
}

Value selu(Builder& b, Value x, const Call& call) {
  const Value negative = b.mul(b.apply(Fn::Expm1, x), call.real("alpha", 1.6732632F));
  return b.mul(below_zero(b, x, negative), call.real("gamma", 1.050701F));
}

Value celu(Builder& b, Value x, const Call& call) {
  const double alpha = call.real("alpha", 1);
  return below_zero(b, x, b.mul(b.apply(Fn::Expm1, b.div(x, alpha)), alpha));
}

Value thresholded_relu(Builder& b, Value x, const Call& call) {
  return b.where(b.apply(Fn::Less, call.real("alpha", 1), x), x, b.scalar(x.dtype(), 0));
}

Results shrink(Builder& b, const Call& call) {
  const DType dtype = call.input(0).dtype();
  const Value x = b.cast(call.input(0), real_type(dtype));
  const double lambda = call.real("lambd", 0.5), bias = call.real("bias", 0);
  const Value above = b.where(b.apply(Fn::Less, lambda, x), b.sub(x, bias), b.scalar(x.dtype(), 0));
  return b.cast(b.where(b.apply(Fn::Less, x, -lambda), b.add(x, bias), above), dtype);
}

Value hard_sigmoid(Builder& b, Value x, const Call& call) {
  return clamp(b, b.add(b.mul(x, call.real("alpha", 0.2F)), call.real("beta", 0.5)), 0.0, 1.0);
}

Value hard_swish(Builder& b, Value x, const Call&) {
  return b.mul(x, clamp(b, b.add(b.mul(x, 1.0 / 6), 0.5), 0.0, 1.0));
}

/// `log(1 + exp(x))`, in a form that cannot overflow.
Value softplus(Builder& b, Value x, const Call&) {
  const Value tail = b.apply(Fn::Exp, b.apply(Fn::Neg, b.apply(Fn::Abs, x)));
  return b.add(b.apply(Fn::Relu, x), b.apply(Fn::Log1p, tail));
}

Value softsign(Builder& b, Value x, const Call&) { return b.div(x, b.add(b.apply(Fn::Abs, x), 1.0)); }

Value mish(Builder& b, Value x, const Call& call) {
  return b.mul(x, b.apply(Fn::Tanh, softplus(b, x, call)));
}

Results swish(Builder& b, const Call& call) {
  const double alpha = call.real("alpha", 1);
  if (alpha == 1) return b.apply(Fn::Silu, call.input(0));
  const Value x = widen(b, call.input(0));
  return b.cast(b.mul(x, b.apply(Fn::Sigmoid, b.mul(x, alpha))), call.input(0).dtype());
}

Results gelu(Builder& b, const Call& call) {
  const bool exact = call.choice("approximate", {"none", "tanh"}) == "none";
  return b.apply(exact ? Fn::Gelu : Fn::GeluTanh, call.input(0));
}

template <Importer Gate>
Results gated(Builder& b, const Call& call) {
  return b.mul(Gate(b, call)[0], call.input(1));
}

}  // namespace

Importers activation_importers() {
  return {
      {"Celu", in_wide_type<celu>},
      {"Elu", in_wide_type<elu>},
      {"GeGLU", gated<gelu>},
      {"Gelu", gelu},
      {"HardSigmoid", in_wide_type<hard_sigmoid>},
      {"HardSwish", in_wide_type<hard_swish>},
      {"LeakyRelu", in_wide_type<leaky_relu>},
      {"Mish", in_wide_type<mish>},
      {"PRelu", prelu},
      {"Selu", in_wide_type<selu>},
      {"Shrink", shrink},
      {"Softplus", in_wide_type<softplus>},
      {"Softsign", in_wide_type<softsign>},
      {"SwiGLU", gated<swish>},
      {"Swish", swish},
      {"ThresholdedRelu", in_wide_type<thresholded_relu>},
  };
}

}  // namespace ferrule::onnx
