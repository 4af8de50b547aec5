#include "target/cpu/simd/kernels.hpp"

#include <cmath>
#include <numbers>
#include <type_traits>

#include "base/error.hpp"

namespace ferrule::cpu {
namespace {

/// A uniform operand is copied first, since the output may overwrite it.
template <class T>
class Operand {
 public:
  explicit Operand(Lanes x) : data_(x.data<T>()), first_(*data_), uniform_(x.uniform()) {}
  T operator[](int64_t i) const { return uniform_ ? first_ : data_[i]; }

 private:
  const T* data_;
  T first_;
  bool uniform_;
};

template <class T, class F, int... operands>
void map_elements(Lanes a, Lanes b, Lanes /*c*/, void* out, int64_t count) {
  const Lanes args[] = {a, b};
  const Operand<T> x[] = {Operand<T>(args[operands])...};
  using Result = std::conditional_t<std::is_same_v<decltype(F()(x[operands][0]...)), bool>, float, T>;
  for (int64_t i = 0; i < count; ++i)
    static_cast<Result*>(out)[i] = static_cast<Result>(F()(x[operands][i]...));
}

template <class T, class F>
MapKernel kernel_of(F /*function*/) {
  if constexpr (std::is_invocable_v<F, T>) {
    return map_elements<T, F, 0>;
  } else {
    return map_elements<T, F, 0, 1>;
  }
}

#define FERRULE_UNARY(...) kernel_of<T>([](T x) { return __VA_ARGS__; })
#define FERRULE_BINARY(...) kernel_of<T>([](T a, T b) { return __VA_ARGS__; })

void select_wide(Lanes test, Lanes if_true, Lanes if_false, void* out, int64_t count) {
  const Operand<float> condition(test);
  const Operand<uint64_t> a(if_true), b(if_false);
  for (int64_t i = 0; i < count; ++i) static_cast<uint64_t*>(out)[i] = condition[i] != 0 ? a[i] : b[i];
}

template <class T>
bool is_negative(T x) {
  return std::is_signed_v<T> && x < T{0};
}

template <class T>
T larger(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}

template <class T>
T smaller(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

/// Turns a remainder with the dividend's sign into one with the divisor's.
template <class T>
T toward_divisor(T remainder, T divisor) {
  return remainder != 0 && is_negative(remainder) != is_negative(divisor) ? remainder + divisor : remainder;
}

template <class T>
MapKernel ordering_kernel(Fn fn) {
  switch (fn) {
    case Fn::Sign: return FERRULE_UNARY(x > 0 ? 1 : is_negative(x) ? T(-1) : x);
    case Fn::Relu: return FERRULE_UNARY(is_negative(x) ? 0 : x);
    case Fn::Min: return FERRULE_BINARY(smaller(a, b));
    case Fn::Max: return FERRULE_BINARY(larger(a, b));
    case Fn::Equal: return FERRULE_BINARY(a == b);
    case Fn::Less: return FERRULE_BINARY(a < b);
    case Fn::LessEqual: return FERRULE_BINARY(a <= b);
    case Fn::Where: return select_wide;
    default: FERRULE_UNREACHABLE();
  }
}

template <class T>
T gelu_tanh(T x) {
  const T factor = std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
  return x / (1 + std::exp(-2 * factor * (x + T(0.044715) * x * x * x)));
}

template <class T>
MapKernel float_kernel(Fn fn) {
  switch (fn) {
    case Fn::Neg: return FERRULE_UNARY(-x);
    case Fn::Abs: return FERRULE_UNARY(std::abs(x));
    case Fn::Ceil: return FERRULE_UNARY(std::ceil(x));
    case Fn::Floor: return FERRULE_UNARY(std::floor(x));
    case Fn::Round: return FERRULE_UNARY(std::round(x));
    case Fn::Nearbyint: return FERRULE_UNARY(std::nearbyint(x));
    case Fn::Sqrt: return FERRULE_UNARY(std::sqrt(x));
    case Fn::Rsqrt: return FERRULE_UNARY(1 / std::sqrt(x));
    case Fn::Exp: return FERRULE_UNARY(std::exp(x));
    case Fn::Expm1: return FERRULE_UNARY(std::expm1(x));
    case Fn::Log: return FERRULE_UNARY(std::log(x));
    case Fn::Log1p: return FERRULE_UNARY(std::log1p(x));
    case Fn::Log2: return FERRULE_UNARY(std::log2(x));
    case Fn::Sin: return FERRULE_UNARY(std::sin(x));
    case Fn::Cos: return FERRULE_UNARY(std::cos(x));
    case Fn::Tan: return FERRULE_UNARY(std::tan(x));
    case Fn::Asin: return FERRULE_UNARY(std::asin(x));
    case Fn::Acos: return FERRULE_UNARY(std::acos(x));
    case Fn::Atan: return FERRULE_UNARY(std::atan(x));
    case Fn::Sinh: return FERRULE_UNARY(std::sinh(x));
    case Fn::Cosh: return FERRULE_UNARY(std::cosh(x));
    case Fn::Tanh: return FERRULE_UNARY(std::tanh(x));
    case Fn::Asinh: return FERRULE_UNARY(std::asinh(x));
    case Fn::Acosh: return FERRULE_UNARY(std::acosh(x));
    case Fn::Atanh: return FERRULE_UNARY(std::atanh(x));
    case Fn::Erf: return FERRULE_UNARY(std::erf(x));
    case Fn::Sigmoid: return FERRULE_UNARY(1 / (1 + std::exp(-x)));
    case Fn::Silu: return FERRULE_UNARY(x / (1 + std::exp(-x)));
    case Fn::Gelu: return FERRULE_UNARY(x / 2 * std::erfc(-x / std::numbers::sqrt2_v<T>));
    case Fn::GeluTanh: return FERRULE_UNARY(gelu_tanh(x));
    case Fn::IsNan: return FERRULE_UNARY(std::isnan(x));
    case Fn::IsInf: return FERRULE_UNARY(std::isinf(x));
    case Fn::Add: return FERRULE_BINARY(a + b);
    case Fn::Sub: return FERRULE_BINARY(a - b);
    case Fn::Mul: return FERRULE_BINARY(a * b);
    case Fn::Div: return FERRULE_BINARY(a / b);
    case Fn::Mod: return FERRULE_BINARY(toward_divisor(std::fmod(a, b), b));
    case Fn::Fmod: return FERRULE_BINARY(std::fmod(a, b));
    case Fn::Pow: return FERRULE_BINARY(std::pow(a, b));
    default: return ordering_kernel<T>(fn);
  }
}

/// Unsigned arithmetic wraps, so signed arithmetic borrows it.
template <class T>
uint64_t bits(T x) {
  return static_cast<uint64_t>(x);
}

/// The processor traps on the lowest integer over -1.
template <class T>
bool is_minus_one(T x) {
  return is_negative(x) && x == T(-1);
}

template <class T>
T quotient(T a, T b) {
  return b == 0 ? 0 : is_minus_one(b) ? T(0 - bits(a)) : a / b;
}

template <class T>
T remainder(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}

template <class T>
uint64_t power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && !is_minus_one(base)) return 0;
  uint64_t result = 1;
  for (uint64_t square = bits(base), left = bits(exponent); left != 0; square *= square, left /= 2) {
    if (left % 2 != 0) result *= square;
  }
  return result;
}

template <class T>
MapKernel integer_kernel(Fn fn) {
  switch (fn) {
    case Fn::Neg: return FERRULE_UNARY(0 - bits(x));
    case Fn::Abs: return FERRULE_UNARY(is_negative(x) ? 0 - bits(x) : bits(x));
    case Fn::Not: return FERRULE_UNARY(~x);
    case Fn::Add: return FERRULE_BINARY(bits(a) + bits(b));
    case Fn::Sub: return FERRULE_BINARY(bits(a) - bits(b));
    case Fn::Mul: return FERRULE_BINARY(bits(a) * bits(b));
    case Fn::Div: return FERRULE_BINARY(quotient(a, b));
    case Fn::Mod: return FERRULE_BINARY(toward_divisor(remainder(a, b), b));
    case Fn::Fmod: return FERRULE_BINARY(remainder(a, b));
    case Fn::Pow: return FERRULE_BINARY(power(a, b));
    case Fn::And: return FERRULE_BINARY(a & b);
    case Fn::Or: return FERRULE_BINARY(a | b);
    case Fn::Xor: return FERRULE_BINARY(a ^ b);
    case Fn::ShiftLeft: return FERRULE_BINARY(bits(b) < 64 ? bits(a) << b : 0);
    case Fn::ShiftRight: return FERRULE_BINARY(bits(b) < 64 ? a >> b : a >> 63 >> 1);
    default: return ordering_kernel<T>(fn);
  }
}

/// Integers combine as `Sum`, so that they wrap.
template <class T, ReduceKind kind, class Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>>
void fold_elements(Lanes lanes, void* out, int64_t count) {
  const Operand<T> x(lanes);
  T result = x[0];
  for (int64_t i = 1; i < count; ++i) {
    if constexpr (kind == ReduceKind::Sum) result = T(Sum(result) + Sum(x[i]));
    if constexpr (kind == ReduceKind::Prod) result = T(Sum(result) * Sum(x[i]));
    if constexpr (kind == ReduceKind::Max) result = larger(result, x[i]);
    if constexpr (kind == ReduceKind::Min) result = smaller(result, x[i]);
  }
  *static_cast<T*>(out) = result;
}

template <class T>
FoldKernel element_fold(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::Sum: return fold_elements<T, ReduceKind::Sum>;
    case ReduceKind::Prod: return fold_elements<T, ReduceKind::Prod>;
    case ReduceKind::Max: return fold_elements<T, ReduceKind::Max>;
    case ReduceKind::Min: return fold_elements<T, ReduceKind::Min>;
    default: FERRULE_UNREACHABLE();
  }
}

}  // namespace

DType held_as(DType type) {
  if (type == DType::F64 || type == DType::U64) return type;
  return is_integer(type) ? DType::I64 : DType::F32;
}

MapKernel map_kernel(const Simd& simd, Fn fn, DType held) {
  if (held == DType::I64) return integer_kernel<int64_t>(fn);
  if (held == DType::U64) return integer_kernel<uint64_t>(fn);
  if (held == DType::F64) return float_kernel<double>(fn);
  const MapKernel vector = simd.map(fn);
  return vector ? vector : float_kernel<float>(fn);
}

FoldKernel fold_kernel(const Simd& simd, ReduceKind kind, DType held) {
  if (held == DType::I64) return element_fold<int64_t>(kind);
  if (held == DType::U64) return element_fold<uint64_t>(kind);
  if (held == DType::F64) return element_fold<double>(kind);
  const FoldKernel vector = simd.fold(kind);
  return vector ? vector : element_fold<float>(kind);
}

MapKernel floor_division_kernel() {
  using T = int64_t;
  return FERRULE_BINARY(quotient(a, b) - (remainder(a, b) != 0 && (a < 0) != (b < 0) ? 1 : 0));
}

}  // namespace ferrule::cpu
