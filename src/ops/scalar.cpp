#include "ops/scalar.hpp"

#include <array>

namespace ferrule {
namespace {

enum Domain : unsigned {
  Bools = 1,
  Integers = 2,
  Floats = 4,
  Bits = Bools | Integers,
  Numbers = Integers | Floats,
  Any = Bools | Numbers,
};

enum Trait : unsigned { Predicate = 1, Commutative = 2, Exact = 4, Cheap = 8 };

struct Row {
  Fn fn;
  std::string_view name;
  int arity;
  Domain domain;
  unsigned traits = 0;
};

constexpr auto table = std::to_array<Row>({
    {Fn::Neg, "neg", 1, Numbers, Exact | Cheap},
    {Fn::Abs, "abs", 1, Numbers, Exact | Cheap},
    {Fn::Sign, "sign", 1, Numbers, Exact | Cheap},
    {Fn::Relu, "relu", 1, Numbers, Exact | Cheap},
    {Fn::Ceil, "ceil", 1, Floats, Exact | Cheap},
    {Fn::Floor, "floor", 1, Floats, Exact | Cheap},
    {Fn::Round, "round", 1, Floats, Exact},
    {Fn::Nearbyint, "nearbyint", 1, Floats, Exact | Cheap},
    {Fn::Sqrt, "sqrt", 1, Floats},
    {Fn::Rsqrt, "rsqrt", 1, Floats},
    {Fn::Exp, "exp", 1, Floats},
    {Fn::Expm1, "expm1", 1, Floats},
    {Fn::Log, "log", 1, Floats},
    {Fn::Log1p, "log1p", 1, Floats},
    {Fn::Log2, "log2", 1, Floats},
    {Fn::Sin, "sin", 1, Floats},
    {Fn::Cos, "cos", 1, Floats},
    {Fn::Tan, "tan", 1, Floats},
    {Fn::Asin, "asin", 1, Floats},
    {Fn::Acos, "acos", 1, Floats},
    {Fn::Atan, "atan", 1, Floats},
    {Fn::Sinh, "sinh", 1, Floats},
    {Fn::Cosh, "cosh", 1, Floats},
    {Fn::Tanh, "tanh", 1, Floats},
    {Fn::Asinh, "asinh", 1, Floats},
    {Fn::Acosh, "acosh", 1, Floats},
    {Fn::Atanh, "atanh", 1, Floats},
    {Fn::Erf, "erf", 1, Floats},
    {Fn::Sigmoid, "sigmoid", 1, Floats},
    {Fn::Silu, "silu", 1, Floats},
    {Fn::Gelu, "gelu", 1, Floats},
    {Fn::GeluTanh, "gelu_tanh", 1, Floats},
    {Fn::IsNan, "isnan", 1, Floats, Predicate | Exact | Cheap},
    {Fn::IsInf, "isinf", 1, Floats, Predicate | Exact | Cheap},
    {Fn::Add, "add", 2, Numbers, Commutative | Cheap},
    {Fn::Sub, "sub", 2, Numbers, Cheap},
    {Fn::Mul, "mul", 2, Numbers, Commutative | Cheap},
    {Fn::Div, "div", 2, Numbers},
    {Fn::Mod, "mod", 2, Numbers},
    {Fn::Fmod, "fmod", 2, Numbers},
    {Fn::Pow, "pow", 2, Numbers},
    {Fn::Min, "min", 2, Any, Commutative | Exact | Cheap},
    {Fn::Max, "max", 2, Any, Commutative | Exact | Cheap},
    {Fn::Not, "not", 1, Bits, Exact | Cheap},
    {Fn::And, "and", 2, Bits, Commutative | Exact | Cheap},
    {Fn::Or, "or", 2, Bits, Commutative | Exact | Cheap},
    {Fn::Xor, "xor", 2, Bits, Commutative | Exact | Cheap},
    {Fn::ShiftLeft, "shift_left", 2, Integers, Cheap},
    {Fn::ShiftRight, "shift_right", 2, Integers, Cheap},
    {Fn::Equal, "equal", 2, Any, Predicate | Commutative | Exact | Cheap},
    {Fn::Less, "less", 2, Any, Predicate | Exact | Cheap},
    {Fn::LessEqual, "less_equal", 2, Any, Predicate | Exact | Cheap},
    {Fn::Where, "where", 3, Any, Exact | Cheap},
});

constexpr auto names = [] {
  std::array<std::string_view, table.size()> result;
  for (const Row& row : table) result.at(static_cast<size_t>(row.fn)) = row.name;
  return result;
}();

static_assert([] {
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i].fn != static_cast<Fn>(i)) return false;
  }
  return table.back().fn == Fn::Where;
}());

const Row& row_of(Fn fn) { return table[static_cast<size_t>(fn)]; }
bool has(Fn fn, Trait trait) { return (row_of(fn).traits & trait) != 0; }

Domain domain_of(DType type) {
  if (is_float(type)) return Floats;
  return is_integer(type) ? Integers : Bools;
}

}  // namespace

std::span<const std::string_view> fn_names() { return names; }

int arity(Fn fn) { return row_of(fn).arity; }
bool accepts(Fn fn, DType operand) {
  return is_storage_type(operand) ? fn == Fn::Where : (row_of(fn).domain & domain_of(operand)) != 0;
}
DType result_type(Fn fn, DType operand) { return has(fn, Predicate) ? DType::Bool : operand; }
bool is_commutative(Fn fn) { return has(fn, Commutative); }
bool is_exact(Fn fn) { return has(fn, Exact); }
bool is_cheap(Fn fn) { return has(fn, Cheap); }

std::span<const std::string_view> reduce_kind_names() {
  static constexpr auto kinds = std::to_array<std::string_view>({"sum", "mean", "max", "min", "prod"});
  return kinds;
}

}  // namespace ferrule
