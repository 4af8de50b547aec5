// Recognises softmax, the norms and the activations in the pieces to which exporters reduce them. A piece
// that something else reads simply stays.
#include "passes/raise.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

/// The reduction of this kind that `value` is, or is a broadcast of.
const Node* reduction(Value value, ReduceKind kind) {
  const Node* node = unbroadcast(value).producer<Reduce>();
  return node && node->attrs<Reduce>().reduction == kind ? node : nullptr;
}

/// The `x` for which `value` is `x - reduce(x)` over these axes.
std::optional<Value> shifted_by(Value value, ReduceKind kind, const Ints& axes) {
  const Node* difference = applied(value, Fn::Sub);
  const Node* shift = difference ? reduction(difference->input(1), kind) : nullptr;
  if (!shift || shift->input(0) != difference->input(0) || shift->attrs<Reduce>().axes != axes)
    return std::nullopt;
  return difference->input(0);
}

/// The softmax whose denominator is `total`, if that is `sum(exp(shifted))` and `shifted` is `x - max(x)`.
std::optional<Value> softmax_of(Builder& b, Value shifted, Value total, bool logarithm) {
  const Node* sum = reduction(total, ReduceKind::Sum);
  const Node* exp = sum ? applied(sum->input(0), Fn::Exp) : nullptr;
  if (!exp || exp->input(0) != shifted) return std::nullopt;
  const Ints& axes = sum->attrs<Reduce>().axes;
  const auto x = shifted_by(shifted, ReduceKind::Max, axes);
  if (!x || axes.size() != 1) return std::nullopt;
  return b.make(Softmax{axes.front(), logarithm}, {*x});
}

std::optional<Value> raise_softmax(Builder& b, const Node& node) {
  const Node* exp = applied(node.input(0), Fn::Exp);
  return exp ? softmax_of(b, exp->input(0), node.input(1), false) : std::nullopt;
}

std::optional<Value> raise_log_softmax(Builder& b, const Node& node) {
  const Node* log = applied(unbroadcast(node.input(1)), Fn::Log);
  return log ? softmax_of(b, node.input(0), log->input(0), true) : std::nullopt;
}

/// The norm that scales `d` by `root`, if that is `fn(mean(d * d) + epsilon)`.
std::optional<Value> normalize_by(Builder& b, Value d, Value root, Fn fn) {
  const Node* outer = applied(unbroadcast(root), fn);
  const Node* sum = outer ? applied(outer->input(0), Fn::Add) : nullptr;
  if (!sum) return std::nullopt;
  for (const auto& [variance, addend] : both_orders(*sum)) {
    const Node* mean = reduction(variance, ReduceKind::Mean);
    const Node* square = mean ? applied(mean->input(0), Fn::Mul) : nullptr;
    const auto epsilon = splat_of(addend);
    if (!square || square->inputs() != Values{d, d} || !epsilon || !(*epsilon >= 0)) continue;
    const Ints& axes = mean->attrs<Reduce>().axes;
    const auto x = shifted_by(d, ReduceKind::Mean, axes);
    return b.make(Normalize{axes, *epsilon, x.has_value()}, {x.value_or(d)});
  }
  return std::nullopt;
}

std::optional<Value> raise_norm_from_quotient(Builder& b, const Node& node) {
  return normalize_by(b, node.input(0), node.input(1), Fn::Sqrt);
}

std::optional<Value> raise_norm_from_product(Builder& b, const Node& node) {
  for (const auto& [d, root] : both_orders(node)) {
    if (const auto norm = normalize_by(b, d, root, Fn::Rsqrt)) return norm;
  }
  return std::nullopt;
}

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> as_cubic(Value value, Value x, int depth = 6) {
  if (value == x) return Cubic{0, 1};
  if (const auto number = splat_of(value)) return Cubic{*number};
  if (depth > 0 && applied(value, Fn::Neg)) {
    const auto p = as_cubic(value.node().input(0), x, depth - 1);
    return p ? std::optional(Cubic{-(*p)[0], -(*p)[1], -(*p)[2], -(*p)[3]}) : std::nullopt;
  }
  const bool is_sum = applied(value, Fn::Add) != nullptr;
  const bool is_quotient = applied(value, Fn::Div) && splat_of(value.node().input(1));
  if (depth == 0 || !(is_sum || is_quotient || applied(value, Fn::Mul))) return std::nullopt;
  const auto p = as_cubic(value.node().input(0), x, depth - 1);
  const auto q = p ? as_cubic(value.node().input(1), x, depth - 1) : std::nullopt;
  if (!p || !q) return std::nullopt;

  Cubic result{};
  for (size_t i = 0; i < result.size(); ++i) {
    if (is_sum || is_quotient) {
      result[i] = is_sum ? (*p)[i] + (*q)[i] : (*p)[i] / q->front();
      continue;
    }
    for (size_t j = 0; j < result.size(); ++j) {
      const double term = (*p)[i] * (*q)[j];
      if (term == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += term;
    }
  }
  return result;
}

/// Equal as far as constants of this type, or typed with five digits, can be.
bool is_near(const Cubic& found, const Cubic& wanted, DType dtype) {
  const double tolerance = dtype == DType::BF16  ? 8e-3
                           : dtype == DType::F16 ? 1e-3
                           : dtype == DType::F32 ? 1e-5
                                                 : 1e-14;
  return std::ranges::equal(found, wanted,
                            [&](double a, double b) { return std::abs(a - b) <= tolerance * b; });
}

/// The form of GELU whose gate is `gate`, if that is `1 + erf(x / sqrt 2)` or its likeness with tanh.
std::optional<Fn> gelu_with_gate(Value gate, Value x) {
  constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Node* sum = applied(gate, Fn::Add);
  if (!sum) return std::nullopt;
  for (const auto& [curve, one] : both_orders(*sum)) {
    const bool is_erf = applied(curve, Fn::Erf) != nullptr;
    if (!(is_erf || applied(curve, Fn::Tanh)) || !is_splat(one, 1)) continue;
    const Cubic wanted = is_erf ? Cubic{0, std::numbers::sqrt2 / 2} : Cubic{0, slope, 0, slope * 0.044715};
    const auto argument = as_cubic(curve.node().input(0), x);
    if (argument && is_near(*argument, wanted, x.dtype())) return is_erf ? Fn::Gelu : Fn::GeluTanh;
  }
  return std::nullopt;
}

/// x * gate / 2, with the half on either factor or on the product.
std::optional<Value> raise_gelu(Builder& b, const Node& node) {
  const Scaled whole = as_scaled(node.output());
  const Node* product = applied(whole.value, Fn::Mul);
  if (!product) return std::nullopt;
  for (const auto& [left, right] : both_orders(*product)) {
    const Scaled gate = as_scaled(right);
    for (const Scaled& x : {Scaled{left}, as_scaled(left)}) {
      if (whole.factor * gate.factor * x.factor != 0.5) continue;
      if (const auto fn = gelu_with_gate(gate.value, x.value)) return b.apply(*fn, x.value);
    }
  }
  return std::nullopt;
}

std::optional<Value> raise_silu(Builder& b, const Node& node) {
  for (const auto& [x, gate] : both_orders(node)) {
    if (applied(gate, Fn::Sigmoid) && gate.node().input(0) == x) return b.apply(Fn::Silu, x);
  }
  return std::nullopt;
}

std::optional<Value> raise_relu(Builder& b, const Node& node) {
  for (const auto& [x, bound] : both_orders(node)) {
    if (is_splat(bound, 0) && accepts(Fn::Relu, x.dtype())) return b.apply(Fn::Relu, x);
  }
  return std::nullopt;
}

/// The two forms differ by less than 16-bit values round, and cuBLASLt has only this one as an epilogue.
std::optional<Value> gelu_by_tanh(Builder& b, const Node& node) {
  if (!is_narrow_float(node.output().dtype())) return std::nullopt;
  return b.apply(Fn::GeluTanh, node.input(0));
}

}  // namespace

void raise_functions(Rewriter& rewriter) {
  using enum Accuracy;
  rewriter.run({
      {"raise_softmax", Fn::Div, Rounding, raise_softmax},
      {"raise_log_softmax", Fn::Sub, Rounding, raise_log_softmax},
      {"raise_norm_from_quotient", Fn::Div, Rounding, raise_norm_from_quotient},
      {"raise_norm_from_product", Fn::Mul, Rounding, raise_norm_from_product},
      {"raise_gelu", Fn::Mul, Rounding, raise_gelu},
      {"raise_silu", Fn::Mul, Rounding, raise_silu},
      {"raise_relu", Fn::Max, Exact, raise_relu},
  });
}

void restore_log_softmax(Graph& graph) {
  for (const Node* node : graph.sorted()) {
    if (node->is_erased() || !applied(node->output(), Fn::Sub)) continue;
    Builder b(graph, node->name());
    if (const auto whole = raise_log_softmax(b, *node)) graph.replace(node->output(), *whole);
  }
}

void approximate_functions(Rewriter& rewriter) {
  rewriter.run({{"gelu_by_tanh", Fn::Gelu, Accuracy::Approximate, gelu_by_tanh}});
}

}  // namespace ferrule
