#include "ops/loops/scalar_math.hpp"

#include <cmath>
#include <numbers>

#include "base/error.hpp"

namespace ferrule {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double unary(Fn fn, double x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  switch (fn) {
    case Fn::Neg: return -x;
    case Fn::Abs: return std::abs(x);
    case Fn::Sign: return x == 0 || std::isnan(x) ? x : std::copysign(1, x);
    case Fn::Relu: return x < 0 ? 0 : x;
    case Fn::Ceil: return std::ceil(x);
    case Fn::Floor: return std::floor(x);
    case Fn::Round: return std::round(x);
    case Fn::Nearbyint: return std::nearbyint(x);
    case Fn::Sqrt: return std::sqrt(x);
    case Fn::Rsqrt: return 1 / std::sqrt(x);
    case Fn::Exp: return std::exp(x);
    case Fn::Expm1: return std::expm1(x);
    case Fn::Log: return std::log(x);
    case Fn::Log1p: return std::log1p(x);
    case Fn::Log2: return std::log2(x);
    case Fn::Sin: return std::sin(x);
    case Fn::Cos: return std::cos(x);
    case Fn::Tan: return std::tan(x);
    case Fn::Asin: return std::asin(x);
    case Fn::Acos: return std::acos(x);
    case Fn::Atan: return std::atan(x);
    case Fn::Sinh: return std::sinh(x);
    case Fn::Cosh: return std::cosh(x);
    case Fn::Tanh: return std::tanh(x);
    case Fn::Asinh: return std::asinh(x);
    case Fn::Acosh: return std::acosh(x);
    case Fn::Atanh: return std::atanh(x);
    case Fn::Erf: return std::erf(x);
    case Fn::Sigmoid: return sigmoid(x);
    case Fn::Silu: return x * sigmoid(x);
    // Neither is written as 1 + f(x), which cancels for negative x.
    case Fn::Gelu: return x * 0.5 * std::erfc(-x / sqrt2);
    case Fn::GeluTanh: return x * sigmoid(2 * sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x));
    case Fn::IsNan: return std::isnan(x) ? 1 : 0;
    case Fn::IsInf: return std::isinf(x) ? 1 : 0;
    default: FERRULE_UNREACHABLE();
  }
}

/// From the remainder with the dividend's sign to the one with the divisor's.
template <class T>
T floored(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

template <class T, class Function>
void each(std::span<T> a, const T* b, Function function) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = static_cast<T>(function(a[i], b[i]));
}

uint64_t power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

/// `x` and `y` are zero- or sign-extended from `type`.
uint64_t unsigned_result(Fn fn, DType type, uint64_t x, uint64_t y) {
  switch (fn) {
    case Fn::Neg: return -x;
    case Fn::Abs:
    case Fn::Relu: return x;
    case Fn::Sign: return x != 0 ? 1 : 0;
    case Fn::Add: return x + y;
    case Fn::Sub: return x - y;
    case Fn::Mul: return x * y;
    case Fn::Div: return y == 0 ? 0 : x / y;
    case Fn::Mod:
    case Fn::Fmod: return y == 0 ? 0 : x % y;
    case Fn::Pow: return power(x, y);
    case Fn::Min: return std::min(x, y);
    case Fn::Max: return std::max(x, y);
    case Fn::Not: return type == DType::Bool ? x ^ 1 : ~x;
    case Fn::And: return x & y;
    case Fn::Or: return x | y;
    case Fn::Xor: return x ^ y;
    case Fn::ShiftLeft: return y < 64 ? x << y : 0;
    case Fn::ShiftRight: return y < 64 ? x >> y : 0;
    case Fn::Equal: return x == y ? 1 : 0;
    case Fn::Less: return x < y ? 1 : 0;
    case Fn::LessEqual: return x <= y ? 1 : 0;
    default: FERRULE_UNREACHABLE();
  }
}

/// The functions for which the sign matters. The rest wrap alike, so they are the unsigned ones.
int64_t signed_result(Fn fn, DType type, int64_t x, int64_t y) {
  const auto wrapping = [&](Fn f) { return static_cast<int64_t>(unsigned_result(f, type, x, y)); };
  // The hardware traps on the lowest value divided by -1.
  const auto remainder = [&] { return y == 0 || y == -1 ? 0 : x % y; };
  switch (fn) {
    case Fn::Abs: return x < 0 ? wrapping(Fn::Neg) : x;
    case Fn::Sign: return x < 0 ? -1 : wrapping(fn);
    case Fn::Relu: return std::max<int64_t>(x, 0);
    case Fn::Div: return y == 0 || y == -1 ? wrapping(Fn::Mul) : x / y;
    case Fn::Mod: return floored(remainder(), y);
    case Fn::Fmod: return remainder();
    case Fn::Pow: return y >= 0 || x == 1 || x == -1 ? wrapping(fn) : 0;
    case Fn::Min: return std::min(x, y);
    case Fn::Max: return std::max(x, y);
    case Fn::ShiftRight: return x >> std::min<uint64_t>(y, 63);
    case Fn::Less: return x < y ? 1 : 0;
    case Fn::LessEqual: return x <= y ? 1 : 0;
    default: return wrapping(fn);
  }
}

}  // namespace

void apply_to_each(Fn fn, DType /*type*/, std::span<double> a, const double* b) {
  switch (fn) {
    case Fn::Add: return each(a, b, [](double x, double y) { return x + y; });
    case Fn::Sub: return each(a, b, [](double x, double y) { return x - y; });
    case Fn::Mul: return each(a, b, [](double x, double y) { return x * y; });
    case Fn::Div: return each(a, b, [](double x, double y) { return x / y; });
    case Fn::Mod: return each(a, b, [](double x, double y) { return floored(std::fmod(x, y), y); });
    case Fn::Fmod: return each(a, b, [](double x, double y) { return std::fmod(x, y); });
    case Fn::Pow: return each(a, b, [](double x, double y) { return std::pow(x, y); });
    case Fn::Min: return each(a, b, [](double x, double y) { return x < y || std::isnan(x) ? x : y; });
    case Fn::Max: return each(a, b, [](double x, double y) { return x > y || std::isnan(x) ? x : y; });
    case Fn::Equal: return each(a, b, [](double x, double y) { return x == y; });
    case Fn::Less: return each(a, b, [](double x, double y) { return x < y; });
    case Fn::LessEqual: return each(a, b, [](double x, double y) { return x <= y; });
    default:
      for (double& x : a) x = unary(fn, x);
  }
}

void apply_to_each(Fn fn, DType type, std::span<int64_t> a, const int64_t* b) {
  if (arity(fn) == 1) b = a.data();
  if (is_signed_integer(type)) {
    each(a, b, [&](int64_t x, int64_t y) { return signed_result(fn, type, x, y); });
  } else {
    each(a, b, [&](int64_t x, int64_t y) { return unsigned_result(fn, type, x, y); });
  }
}

}  // namespace ferrule
