// The scalar functions of ops/scalar.hpp and a few more, each declared once with its native overloads.
// wrap.cuh extends them to the other types and to vectors.
#pragma once

#include "wrap.cuh"

// An overload for one type, or for each type T of a concept. The operands are x and y.
#define FOR_1(Type, ...) \
  static FERRULE_DEVICE auto call(Type x) { return __VA_ARGS__; }
#define FOR_2(Type, ...) \
  static FERRULE_DEVICE auto call(Type x, Type y) { return __VA_ARGS__; }
#define EACH_1(Concept, ...) \
  template <Concept T>       \
  FOR_1(T, __VA_ARGS__)
#define EACH_2(Concept, ...) \
  template <Concept T>       \
  FOR_2(T, __VA_ARGS__)
#define LIBM_1(name) FOR_1(f64, ::name(x)) FOR_1(f32, ::name##f(x))
#define LIBM_2(name) FOR_2(f64, ::name(x, y)) FOR_2(f32, ::name##f(x, y))
// The card has no such f16 instruction, but its one-instruction f32 form is precise enough for f16.
#define HALF(...)                                                 \
  static FERRULE_DEVICE f32 coarse(f32 x) { return __VA_ARGS__; } \
  FOR_1(f16x2, convert<f16>(Vec<f32, 2>{coarse(decode(x[0])), coarse(decode(x[1]))}))

namespace ferrule::device::math {

template <class T>
concept Builtin = Integer<T> || Real<T>;
template <class T>
concept Packed = Same<T, f16x2> || Same<T, bf16x2>;

/// Arithmetic on the result wraps: it is unsigned, and too wide to be promoted to int.
template <Integer T>
FERRULE_DEVICE auto wrapping(T x) {
  return Bits<decltype(+x)>(x);
}

/// Dividing the lowest integer by -1 overflows, and dividing by 0 is undefined.
template <Integer T>
FERRULE_DEVICE bool is_safe_divisor(T y) {
  return y != 0 && (T(-1) > 0 || y != T(-1));
}

template <Integer T>
FERRULE_DEVICE T integer_power(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != T(-1)) return 0;
  decltype(wrapping(base)) result = 1, square = wrapping(base);
  for (auto rest = wrapping(exponent); rest != 0; rest >>= 1, square *= square) {
    if (rest & 1) result *= square;
  }
  return T(result);
}

template <class T>
FERRULE_DEVICE T with_sign_of_divisor(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? T(rest + divisor) : rest;
}

template <Integer T>
FERRULE_DEVICE bool shifts_all_out(T count) {
  return wrapping(count) >= 8 * sizeof(T);
}

// clang-format off
FERRULE_WRAP(add, EACH_2(Integer, T(wrapping(x) + wrapping(y))) EACH_2(Real, x + y)
                  EACH_2(Packed, instruction::add(x, y)))
FERRULE_WRAP(sub, EACH_2(Integer, T(wrapping(x) - wrapping(y))) EACH_2(Real, x - y)
                  EACH_2(Packed, instruction::sub(x, y)))
FERRULE_WRAP(mul, EACH_2(Integer, T(wrapping(x) * wrapping(y))) EACH_2(Real, x * y)
                  EACH_2(Packed, instruction::mul(x, y)))
// For a divisor of 0 or -1, the product is the wanted quotient.
FERRULE_WRAP(div, EACH_2(Integer, is_safe_divisor(y) ? T(x / y) : mul(x, y)) EACH_2(Real, x / y))
FERRULE_WRAP(fmod, EACH_2(Integer, is_safe_divisor(y) ? T(x % y) : T(0)) LIBM_2(fmod))
FERRULE_WRAP(mod, EACH_2(Builtin, with_sign_of_divisor(fmod(x, y), y)))
FERRULE_WRAP(remainder, LIBM_2(remainder))
FERRULE_WRAP(pow, EACH_2(Integer, integer_power(x, y)) LIBM_2(pow))

FERRULE_WRAP(min, EACH_2(Builtin, x < y || x != x ? x : y) FOR_2(f32, instruction::min(x, y))
                  EACH_2(Packed, instruction::min(x, y)))
FERRULE_WRAP(max, EACH_2(Builtin, x > y || x != x ? x : y) FOR_2(f32, instruction::max(x, y))
                  EACH_2(Packed, instruction::max(x, y)))
FERRULE_WRAP(relu, EACH_1(Builtin, max(x, T())) EACH_1(Packed, max(x, T())))
FERRULE_WRAP(neg, EACH_1(Integer, T(0 - wrapping(x))) EACH_1(Real, -x) EACH_1(Packed, instruction::neg(x)))
FERRULE_WRAP(abs, EACH_1(Integer, x < 0 ? neg(x) : x) LIBM_1(fabs) EACH_1(Packed, instruction::abs(x)))
FERRULE_WRAP(sign, EACH_1(Builtin, x > 0 ? T(1) : (x < 0 ? T(-1) : x)))

FERRULE_WRAP(equal, EACH_2(Builtin, x == y) FOR_2(f16x2, instruction::equal(x, y)))
FERRULE_WRAP(less, EACH_2(Builtin, x < y))
FERRULE_WRAP(less_equal, EACH_2(Builtin, x <= y))
FERRULE_WRAP(where, template <class T> static FERRULE_DEVICE T call(bool c, T x, T y) { return c ? x : y; })

FERRULE_WRAP(bit_not, EACH_1(Integer, T(~x)) FOR_1(bool, !x))
FERRULE_WRAP(bit_and, EACH_2(Integer, T(x & y)))
FERRULE_WRAP(bit_or, EACH_2(Integer, T(x | y)))
FERRULE_WRAP(bit_xor, EACH_2(Integer, T(x ^ y)))
FERRULE_WRAP(shift_left, EACH_2(Integer, shifts_all_out(y) ? T(0) : T(wrapping(x) << y)))
FERRULE_WRAP(shift_right, EACH_2(Integer, shifts_all_out(y) ? T(x < 0 ? -1 : 0) : T(x >> y)))

FERRULE_WRAP(isnan, EACH_1(Real, x != x) FOR_1(f16x2, bit_not(equal(x, x))))
FERRULE_WRAP(isinf, EACH_1(Real, abs(x) == T(from_bits<f32>(0x7f800000)))
                    FOR_1(f16x2, equal(abs(x), splat<2>(f16{0x7c00}))))
FERRULE_WRAP(ceil, LIBM_1(ceil) FOR_1(f16x2, instruction::ceil(x)))
FERRULE_WRAP(floor, LIBM_1(floor) FOR_1(f16x2, instruction::floor(x)))
FERRULE_WRAP(nearbyint, LIBM_1(nearbyint) FOR_1(f16x2, instruction::nearbyint(x)))
FERRULE_WRAP(round, LIBM_1(round))

FERRULE_WRAP(sqrt, LIBM_1(sqrt) HALF(fast_sqrt(x)))
FERRULE_WRAP(rsqrt, LIBM_1(rsqrt) HALF(fast_rsqrt(x)))
FERRULE_WRAP(exp, LIBM_1(exp) HALF(fast_exp2(x * 1.44269504F)))
FERRULE_WRAP(exp2, LIBM_1(exp2) FOR_1(f16x2, instruction::exp2(x)))
FERRULE_WRAP(exp10, LIBM_1(exp10) HALF(fast_exp2(x * 3.32192809F)))
FERRULE_WRAP(expm1, LIBM_1(expm1))
FERRULE_WRAP(log, LIBM_1(log) HALF(fast_log2(x) * 0.693147181F))
FERRULE_WRAP(log2, LIBM_1(log2) HALF(fast_log2(x)))
FERRULE_WRAP(log10, LIBM_1(log10) HALF(fast_log2(x) * 0.301029996F))
FERRULE_WRAP(log1p, LIBM_1(log1p))

// The one-instruction sine and cosine are too coarse near their zeros even for f16.
FERRULE_WRAP(sin, LIBM_1(sin))
FERRULE_WRAP(cos, LIBM_1(cos))
FERRULE_WRAP(tan, LIBM_1(tan))
FERRULE_WRAP(asin, LIBM_1(asin))
FERRULE_WRAP(acos, LIBM_1(acos))
FERRULE_WRAP(atan, LIBM_1(atan))
FERRULE_WRAP(sinh, LIBM_1(sinh))
FERRULE_WRAP(cosh, LIBM_1(cosh))
FERRULE_WRAP(tanh, LIBM_1(tanh))
FERRULE_WRAP(asinh, LIBM_1(asinh))
FERRULE_WRAP(acosh, LIBM_1(acosh))
FERRULE_WRAP(atanh, LIBM_1(atanh))
FERRULE_WRAP(erf, LIBM_1(erf))

FERRULE_WRAP(sigmoid, FOR_1(f64, 1 / (1 + ::exp(-x))) FOR_1(f32, fast_reciprocal(1 + ::expf(-x))))
FERRULE_WRAP(silu, EACH_1(Real, x * sigmoid(x)))
FERRULE_WRAP(gelu, EACH_1(Real, T(0.5) * x * (1 + erf(x * T(0.70710678118654752)))))
// (1 + tanh(u)) / 2 is sigmoid(2 u), which is cheaper and does not cancel.
FERRULE_WRAP(gelu_tanh, EACH_1(Real, x * sigmoid(T(1.5957691216057307) * x * (1 + T(0.044715) * x * x))))
// clang-format on

}  // namespace ferrule::device::math

#undef HALF
#undef LIBM_2
#undef LIBM_1
#undef EACH_2
#undef EACH_1
#undef FOR_2
#undef FOR_1
