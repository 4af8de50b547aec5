// The one table of scalar functions. Every target gives them the meaning stated here.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/dtype.hpp"

namespace ferrule {

// clang-format off
/// All operands have one type, except the condition of Where. Integer arithmetic wraps. Only Where takes
/// a storage type.
enum class Fn : uint8_t {
  // Any number.
  Neg, Abs, Sign, Relu,
  // Floats. Round sends halves away from zero, Nearbyint to even.
  Ceil, Floor, Round, Nearbyint, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Log2,
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
  Erf, Sigmoid, Silu, Gelu, GeluTanh,
  // Floats, giving bool.
  IsNan, IsInf,
  // Any two numbers. Integer Div truncates. Mod takes the divisor's sign, Fmod the dividend's. All three give 0
  // for an integer divisor of 0. An integer to a negative power is 0 unless the base is 1 or -1.
  Add, Sub, Mul, Div, Mod, Fmod, Pow,
  // Any type. These two and Relu return NaN for a NaN.
  Min, Max,
  // Bitwise on integers, logical on bool. Shifts take integers; shifting by the width or more shifts all out.
  Not, And, Or, Xor, ShiftLeft, ShiftRight,
  // Any type, giving bool.
  Equal, Less, LessEqual,
  // (bool condition, if true, if false).
  Where,
};
// clang-format on

/// In the order of the enumeration, in snake case except "isnan" and "isinf": "gelu_tanh", "less_equal".
std::span<const std::string_view> fn_names();
inline std::string_view name_of(Fn fn) { return fn_names()[static_cast<size_t>(fn)]; }

int arity(Fn fn);
bool accepts(Fn fn, DType operand);
DType result_type(Fn fn, DType operand);
bool is_commutative(Fn fn);
/// The result is one of the operands, their negation or a whole number near one, or a bool: it is exact in
/// any float type, so narrow operands need no widening.
bool is_exact(Fn fn);
/// Costs about one machine instruction, so recomputing it beats storing it.
bool is_cheap(Fn fn);

/// Over no elements: 0, NaN (0 for integers), the lowest value or minus infinity, the highest, and 1.
/// Max and Min return NaN for a NaN. An integer Mean truncates.
enum class ReduceKind : uint8_t { Sum, Mean, Max, Min, Prod };

std::span<const std::string_view> reduce_kind_names();
inline std::string_view name_of(ReduceKind kind) { return reduce_kind_names()[static_cast<size_t>(kind)]; }

}  // namespace ferrule
