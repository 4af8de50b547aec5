// Elementwise functions, reductions and matrix products.
#include "import/tf/operators/table.hpp"

namespace ferrule::tf {
namespace {

template <Fn F>
Results plain(Builder& b, const Call& call) {
  return b.apply(F, call.all_inputs());
}

Results cast(Builder& b, const Call& call) {
  if (call.flag("Truncate")) fail("a cast that truncates the mantissa is not supported");
  return b.cast(call.input(0), type_attribute(call, "DstT"));
}

Results square(Builder& b, const Call& call) { return b.mul(call.input(0), call.input(0)); }

Results squared_difference(Builder& b, const Call& call) {
  const Value difference = b.sub(call.input(0), call.input(1));
  return b.mul(difference, difference);
}

Value differ(Builder& b, Value x, Value y) { return b.apply(Fn::Not, b.apply(Fn::Equal, x, y)); }

Results not_equal(Builder& b, const Call& call) { return differ(b, call.input(0), call.input(1)); }

Results floor_divide(Builder& b, const Call& call) {
  const Value x = call.input(0), y = call.input(1), quotient = b.div(x, y);
  if (is_float(x.dtype())) return b.apply(Fn::Floor, quotient);
  // The two remainders differ just where truncation has rounded up.
  const Value floored = b.apply(Fn::Mod, x, y), truncated = b.apply(Fn::Fmod, x, y);
  return b.sub(quotient, b.cast(differ(b, floored, truncated), x.dtype()));
}

Results divide_or_zero(Builder& b, const Call& call) {
  const Value y = call.input(1), quotient = b.div(call.input(0), y);
  return b.where(b.apply(Fn::Equal, y, 0.0), b.scalar(y.dtype(), 0), quotient);
}

/// As `1 + erf(-x)`, in which the passes know GELU's gate.
Value erfc(Builder& b, Value x, const Call&) { return b.add(b.apply(Fn::Erf, b.apply(Fn::Neg, x)), 1.0); }

Results relu6(Builder& b, const Call& call) { return onnx::clamp(b, call.input(0), 0.0, 6.0); }

Results leaky_relu(Builder& b, const Call& call) {
  return as_onnx(b, call, "LeakyRelu", {call.input(0)},
                 {{.name = "alpha", .reals = {call.real("alpha", 0.2F)}}});
}

Results clip(Builder& b, const Call& call) {
  return b.apply(Fn::Max, b.apply(Fn::Min, call.input(0), call.input(2)), call.input(1));
}

/// The first version does not broadcast, but a vector of conditions picks whole rows.
Results select(Builder& b, const Call& call) {
  const Value x = call.input(1);
  return b.where(onnx::aligned_to(b, call.input(0), 0, x.rank()), x, call.input(2));
}

template <ReduceKind Kind>
Results reduce(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const Ints axes = onnx::checked_axes(call.known_integers(1), x.rank());
  const Value reduced = b.reduce(Kind, x, axes);
  return call.flag("keep_dims") ? reduced : onnx::remove_axes(b, reduced, axes);
}

template <ReduceKind Kind>
Results arg_reduce(Builder& b, const Call& call) {
  const int64_t axis = axis_input(call, 1, call.input(0).rank());
  const Value position = onnx::remove_axes(b, b.make(ArgReduce{Kind, axis}, {call.input(0)}), {axis});
  return b.cast(position, type_attribute(call, "output_type", DType::I64));
}

Results matmul(Builder& b, const Call& call) {
  const auto operand = [&](size_t i, bool is_transposed) {
    const Value x = call.input(i, 2);
    Ints perm = identity_permutation(x.rank());
    if (is_transposed) std::swap(perm.end()[-2], perm.back());
    return b.cast(b.transpose(x, perm), type_attribute(call, "Tout", x.dtype()));
  };
  const Value left = operand(0, call.flag("transpose_a") || call.flag("adj_x"));
  return b.matmul(left, operand(1, call.flag("transpose_b") || call.flag("adj_y")));
}

}  // namespace

Importers arithmetic_importers() {
  using enum ReduceKind;
  Importers rows = {
      {"AddN", same_as("Sum")},
      {"AddV2", same_as("Add")},
      {"All", reduce<Min>},
      {"Any", reduce<Max>},
      {"ArgMax", arg_reduce<Max>},
      {"ArgMin", arg_reduce<Min>},
      {"BatchMatMul", matmul},
      {"BatchMatMulV2", matmul},
      {"BatchMatMulV3", matmul},
      {"Cast", cast},
      {"ClipByValue", clip},
      {"Cumsum", same_as("CumSum")},
      {"DivNoNan", divide_or_zero},
      {"Erfc", onnx::in_wide_type<erfc>},
      {"Expm1", plain<Fn::Expm1>},
      {"FloorDiv", floor_divide},
      {"FloorMod", plain<Fn::Mod>},
      {"GreaterEqual", same_as("GreaterOrEqual")},
      {"Invert", same_as("BitwiseNot")},
      {"IsNan", same_as("IsNaN")},
      {"LeakyRelu", leaky_relu},
      {"LessEqual", same_as("LessOrEqual")},
      {"Log1p", plain<Fn::Log1p>},
      {"LogicalAnd", same_as("And")},
      {"LogicalNot", same_as("Not")},
      {"LogicalOr", same_as("Or")},
      {"MatMul", matmul},
      {"Max", reduce<Max>},
      {"Maximum", same_as("Max")},
      {"Mean", reduce<Mean>},
      {"Min", reduce<Min>},
      {"Minimum", same_as("Min")},
      {"NotEqual", not_equal},
      {"Prod", reduce<Prod>},
      {"RealDiv", same_as("Div")},
      {"Relu6", relu6},
      {"Rint", same_as("Round")},
      {"Rsqrt", plain<Fn::Rsqrt>},
      {"Select", select},
      {"SelectV2", same_as("Where")},
      {"Square", square},
      {"SquaredDifference", squared_difference},
      {"Sum", reduce<Sum>},
      {"TruncateMod", plain<Fn::Fmod>},
  };
  // clang-format off
  for (const std::string_view namesake : {
      "Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "BitwiseAnd", "BitwiseOr", "BitwiseXor",
      "Ceil", "Cos", "Cosh", "Div", "Einsum", "Elu", "Equal", "Erf", "Exp", "Floor", "Greater", "IsInf", "Less",
      "Log", "LogSoftmax", "Mul", "Neg", "Pow", "Reciprocal", "Relu", "Round", "Selu", "Sigmoid", "Sign", "Sin",
      "Sinh", "Softmax", "Softplus", "Softsign", "Sqrt", "Sub", "Tan", "Tanh"}) {
    rows.emplace_back(namesake, same_as(namesake));
  }
  // clang-format on
  return rows;
}

}  // namespace ferrule::tf
