// Arithmetic and logic.
#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {
namespace {

template <Fn F>
Results unary(Builder& b, const Call& call) {
  return b.apply(F, call.input(0));
}

Value right_operand(Builder& b, const Call& call) {
  // Before opset 7 an attribute says where the axes of the right operand go.
  if (call.opset >= 7 || !call.has("axis")) return call.input(1);
  const int rank = call.input(0).rank();
  return aligned_to(b, call.input(1), call.axis(rank, 0), rank);
}

template <Fn F>
Results binary(Builder& b, const Call& call) {
  return b.apply(F, call.input(0), right_operand(b, call));
}

template <Fn F>
Results swapped(Builder& b, const Call& call) {
  return b.apply(F, right_operand(b, call), call.input(0));
}

template <Fn F>
Results variadic(Builder& b, const Call& call) {
  Value total;
  for (Value x : call.all_inputs()) total = total ? b.apply(F, total, x) : x;
  return total;
}

Results mean(Builder& b, const Call& call) {
  return b.div(variadic<Fn::Add>(b, call)[0], static_cast<double>(call.operands.size()));
}

Results reciprocal(Builder& b, const Call& call) { return b.div(1.0, call.input(0)); }

Results power(Builder& b, const Call& call) {
  const Value base = call.input(0), exponent = right_operand(b, call);
  const DType dtype = base.dtype();
  if (exponent.dtype() == dtype) return b.apply(Fn::Pow, base, exponent);
  const DType common = is_float(dtype)              ? widened(dtype)
                       : is_float(exponent.dtype()) ? DType::F64
                                                    : DType::I64;
  return b.cast(b.apply(Fn::Pow, b.cast(base, common), b.cast(exponent, common)), dtype);
}

Results modulo(Builder& b, const Call& call) {
  const Value divisor = call.input(1);
  const Value rest = b.apply(call.flag("fmod") ? Fn::Fmod : Fn::Mod, call.input(0), divisor);
  if (call.flag("fmod") || !is_float(rest.dtype())) return rest;
  // A zero takes the divisor's sign too.
  return b.where(b.apply(Fn::Equal, rest, 0.0), b.div(0.0, divisor), rest);
}

Results bit_shift(Builder& b, const Call& call) {
  call.attribute("direction");
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return b.apply(left ? Fn::ShiftLeft : Fn::ShiftRight, call.input(0), call.input(1));
}

Value comparable(Builder& b, Value x) { return is_storage_type(x.dtype()) ? widen(b, x) : x; }

Results is_nan(Builder& b, const Call& call) { return b.apply(Fn::IsNan, comparable(b, call.input(0))); }

Results is_inf(Builder& b, const Call& call) {
  const Value x = comparable(b, call.input(0));
  Value found = b.apply(Fn::IsInf, x);
  if (!call.flag("detect_negative", true)) found = b.apply(Fn::And, found, b.apply(Fn::Less, 0.0, x));
  if (!call.flag("detect_positive", true)) found = b.apply(Fn::And, found, b.apply(Fn::Less, x, 0.0));
  return found;
}

Results clip(Builder& b, const Call& call) {
  Value x = call.input(0);
  const auto limit = [&](Fn fn, std::string_view name, size_t i) {
    if (call.has_input(i)) x = b.apply(fn, x, call.scalar_input(b, i));
    if (call.has(name)) x = b.apply(fn, x, call.real(name, 0));
  };
  limit(Fn::Max, "min", 1);
  limit(Fn::Min, "max", 2);
  return x;
}

Results where(Builder& b, const Call& call) { return b.where(call.input(0), call.input(1), call.input(2)); }

}  // namespace

Importers elementwise_importers() {
  return {
      {"Abs", unary<Fn::Abs>},
      {"Acos", unary<Fn::Acos>},
      {"Acosh", unary<Fn::Acosh>},
      {"Add", binary<Fn::Add>},
      {"And", binary<Fn::And>},
      {"Asin", unary<Fn::Asin>},
      {"Asinh", unary<Fn::Asinh>},
      {"Atan", unary<Fn::Atan>},
      {"Atanh", unary<Fn::Atanh>},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary<Fn::And>},
      {"BitwiseNot", unary<Fn::Not>},
      {"BitwiseOr", binary<Fn::Or>},
      {"BitwiseXor", binary<Fn::Xor>},
      {"Ceil", unary<Fn::Ceil>},
      {"Clip", clip},
      {"Cos", unary<Fn::Cos>},
      {"Cosh", unary<Fn::Cosh>},
      {"Div", binary<Fn::Div>},
      {"Equal", binary<Fn::Equal>},
      {"Erf", unary<Fn::Erf>},
      {"Exp", unary<Fn::Exp>},
      {"Expm1", unary<Fn::Expm1>},
      {"Floor", unary<Fn::Floor>},
      {"Greater", swapped<Fn::Less>},
      {"GreaterOrEqual", swapped<Fn::LessEqual>},
      {"IsInf", is_inf},
      {"IsNaN", is_nan},
      {"Less", binary<Fn::Less>},
      {"LessOrEqual", binary<Fn::LessEqual>},
      {"Log", unary<Fn::Log>},
      {"Log1p", unary<Fn::Log1p>},
      {"Max", variadic<Fn::Max>},
      {"Mean", mean},
      {"Min", variadic<Fn::Min>},
      {"Mod", modulo},
      {"Mul", binary<Fn::Mul>},
      {"Neg", unary<Fn::Neg>},
      {"Not", unary<Fn::Not>},
      {"Or", binary<Fn::Or>},
      {"Pow", power},
      {"Reciprocal", reciprocal},
      {"Relu", unary<Fn::Relu>},
      {"Round", unary<Fn::Nearbyint>},
      {"Sigmoid", unary<Fn::Sigmoid>},
      {"Sign", unary<Fn::Sign>},
      {"Sin", unary<Fn::Sin>},
      {"Sinh", unary<Fn::Sinh>},
      {"Sqrt", unary<Fn::Sqrt>},
      {"Sub", binary<Fn::Sub>},
      {"Sum", variadic<Fn::Add>},
      {"Tan", unary<Fn::Tan>},
      {"Tanh", unary<Fn::Tanh>},
      {"Where", where},
      {"Xor", binary<Fn::Xor>},
  };
}

}  // namespace ferrule::onnx
