// Simplifies elementwise arithmetic and casts. Nothing here reassociates, and nothing hides a NaN.
#include <algorithm>
#include <cmath>

#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

/// f(broadcast(x), broadcast(y)) -> broadcast(f(x, y)), along the axes that every operand repeats.
std::optional<Value> compute_before_broadcast(Builder& b, const Node& node) {
  const Dims& full = node.output().shape();
  Dims shape(full.size(), 1);
  for (const Value operand : node.inputs()) {
    if (!operand.producer<Broadcast>()) return std::nullopt;
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (unbroadcast(operand).dim(axis) != 1) shape[axis] = full[axis];
    }
  }
  if (shape == full) return std::nullopt;
  Values operands;
  for (const Value operand : node.inputs()) operands.push_back(b.broadcast(unbroadcast(operand), shape));
  return b.broadcast(b.make(node.op(), operands), full);
}

/// The right operand with which `fn` returns its left one.
std::optional<double> neutral_element(Fn fn, DType dtype) {
  switch (fn) {
    case Fn::Add:
    case Fn::Sub:
    case Fn::Or:
    case Fn::Xor: return 0;
    case Fn::Mul:
    case Fn::Div:
    case Fn::Pow: return 1;
    case Fn::And: return dtype == DType::Bool ? std::optional(1.0) : std::nullopt;
    case Fn::Min: return HUGE_VAL;
    case Fn::Max: return -HUGE_VAL;
    default: return std::nullopt;
  }
}

std::optional<Value> drop_neutral_operand(Builder&, const Node& node) {
  const Fn fn = node.attrs<Elementwise>().fn;
  const auto neutral = neutral_element(fn, node.output().dtype());
  if (!neutral) return std::nullopt;
  if (is_splat(node.input(1), *neutral)) return node.input(0);
  if (is_commutative(fn) && is_splat(node.input(0), *neutral)) return node.input(1);
  return std::nullopt;
}

/// not(not(x)) and neg(neg(x)).
std::optional<Value> cancel_involution(Builder&, const Node& node) {
  const Node* inner = applied(node.input(0), node.attrs<Elementwise>().fn);
  return inner ? std::optional(inner->input(0)) : std::nullopt;
}

std::optional<Value> decide_where(Builder&, const Node& node) {
  if (node.input(1) == node.input(2)) return node.input(1);
  const auto condition = splat_of(node.input(0));
  if (!condition) return std::nullopt;
  return node.input(*condition != 0 ? 1 : 2);
}

/// where(not(c), x, y) -> where(c, y, x).
std::optional<Value> swap_where(Builder& b, const Node& node) {
  const Node* negation = applied(unbroadcast(node.input(0)), Fn::Not);
  if (!negation) return std::nullopt;
  return b.where(negation->input(0), node.input(2), node.input(1));
}

std::optional<Value> expand_power(Builder& b, const Node& node) {
  const Value x = node.input(0);
  const auto exponent = splat_of(node.input(1));
  if (exponent == 2) return b.mul(x, x);
  if (exponent == 3) return b.mul(b.mul(x, x), x);
  if (!is_float(x.dtype())) return std::nullopt;
  if (exponent == 0.5) return b.apply(Fn::Sqrt, x);
  if (exponent == -0.5) return b.apply(Fn::Rsqrt, x);
  if (exponent == -1) return b.div(1.0, x);
  return std::nullopt;
}

std::optional<Value> reciprocal_of_root(Builder& b, const Node& node) {
  const Node* root = applied(node.input(1), Fn::Sqrt);
  if (!root || !is_splat(node.input(0), 1)) return std::nullopt;
  return b.apply(Fn::Rsqrt, root->input(0));
}

/// Whether a rounding, a comparison or a cast soon follows, which can turn the last bit into a whole step.
bool feeds_step_function(Value value, int depth) {
  return depth > 0 && std::ranges::any_of(value.users(), [&](const Node* user) {
           const DType dtype = user->output().dtype();
           if (!is_float(dtype) || is_storage_type(dtype)) return true;
           for (const Fn fn : {Fn::Floor, Fn::Ceil, Fn::Round, Fn::Nearbyint, Fn::Sign, Fn::Mod, Fn::Fmod}) {
             if (applied(user->output(), fn)) return true;
           }
           const bool passes_on = user->is<Elementwise>() || user->is<Cast>() || is_view(*user);
           return passes_on && feeds_step_function(user->output(), depth - 1);
         });
}

/// x / c -> x * (1 / c).
std::optional<Value> multiply_by_reciprocal(Builder& b, const Node& node) {
  const DType dtype = node.output().dtype();
  const auto divisor = splat_of(node.input(1));
  if (!is_float(dtype) || !divisor) return std::nullopt;
  // Far from 1, the reciprocal may overflow or lose bits.
  const double limit = std::sqrt(largest_finite(dtype));
  if (!(std::abs(*divisor) <= limit && std::abs(*divisor) >= 1 / limit)) return std::nullopt;
  int exponent = 0;
  const bool is_power_of_two = std::abs(std::frexp(*divisor, &exponent)) == 0.5;
  if (!is_power_of_two && (is_narrow_float(dtype) || feeds_step_function(node.output(), 6)))
    return std::nullopt;
  return b.mul(node.input(0), 1 / *divisor);
}

/// A matmul that sums one term is a product, which fuses, and which keeps rotary angles out of 16 bits.
std::optional<Value> outer_product(Builder& b, const Node& node) {
  if (node.input(0).dim(-1) != 1 || node.input(0).dtype() != node.output().dtype()) return std::nullopt;
  return b.mul(node.input(0), node.input(1));
}

/// A cast to its operand's type is kept only where it rounds what a fused region holds at full width.
std::optional<Value> drop_cast(Builder&, const Node& node) {
  const Value x = node.input(0);
  if (x.dtype() != node.output().dtype()) return std::nullopt;
  const Node& source = viewed(x).node();
  if (is_narrow_float(x.dtype()) && !source.is<Parameter>() && !source.is<Cast>()) return std::nullopt;
  return x;
}

/// cast(cast(x)) -> cast(x), if the first loses nothing.
std::optional<Value> skip_lossless_cast(Builder& b, const Node& node) {
  const Node* inner = node.input(0).producer<Cast>();
  if (!inner) return std::nullopt;
  const DType from = inner->input(0).dtype();
  const DType middle = node.input(0).dtype();
  const DType to = node.output().dtype();
  if (from == middle || !is_lossless(from, middle)) return std::nullopt;
  // An integer that does not fit saturates by way of a float, and wraps without.
  if (is_integer(from) && is_float(middle) && is_integer(to) && !is_lossless(from, to)) return std::nullopt;
  return b.cast(inner->input(0), to);
}

}  // namespace

Rules arithmetic_rules() {
  using enum Accuracy;
  return {
      {"drop_neutral_operand", Elementwise::kind, Exact, drop_neutral_operand},
      {"decide_where", Fn::Where, Exact, decide_where},
      {"compute_before_broadcast", Elementwise::kind, Exact, compute_before_broadcast},
      {"cast_before_broadcast", Cast::kind, Exact, compute_before_broadcast},
      {"bitcast_before_broadcast", Bitcast::kind, Exact, compute_before_broadcast},
      {"cancel_not", Fn::Not, Exact, cancel_involution},
      {"cancel_neg", Fn::Neg, Exact, cancel_involution},
      {"swap_where", Fn::Where, Exact, swap_where},
      {"expand_power", Fn::Pow, Rounding, expand_power},
      {"reciprocal_of_root", Fn::Div, Rounding, reciprocal_of_root},
      {"multiply_by_reciprocal", Fn::Div, Rounding, multiply_by_reciprocal},
      {"outer_product", MatMul::kind, Exact, outer_product},
      {"drop_cast", Cast::kind, Exact, drop_cast},
      {"skip_lossless_cast", Cast::kind, Exact, skip_lossless_cast},
  };
}

}  // namespace ferrule
