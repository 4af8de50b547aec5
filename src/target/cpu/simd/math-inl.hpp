// Functions of f32 vectors, within about 1e-6 of the truth and with the C library's infinities and NaNs,
// which Highway's own do not promise. The polynomials are minimax fits on the stated ranges.
//
// Like every -inl file, it is included by simd.cpp alone, once for each instruction set.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using hn::Abs, hn::IfThenElse, hn::IfThenElseZero, hn::IfThenZeroElse, hn::MulAdd;

using Tag = hn::ScalableTag<float>;
using Floats = hn::Vec<Tag>;
constexpr Tag floats;
constexpr hn::RebindToSigned<Tag> ints;
constexpr int64_t lanes = hn::MaxLanes(floats);
constexpr float infinity = std::numeric_limits<float>::infinity();

// ln 2 in two parts, the first so short that its product with any exponent is exact.
constexpr float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;
constexpr float log2_e = std::numbers::log2e_v<float>, sqrt_half = std::numbers::sqrt2_v<float> / 2;

HWY_INLINE Floats all(float x) { return hn::Set(floats, x); }

/// The highest power comes first.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  Floats sum = all(first);
  ((sum = MulAdd(sum, x, all(rest))), ...);
  return sum;
}

HWY_INLINE Floats power_of_two(hn::Vec<decltype(ints)> n) {
  return hn::BitCast(floats, hn::ShiftLeft<23>(n + hn::Set(ints, 127)));
}

/// For x in [-104, 89], or NaN. It is quicker if x `is_normal`: within [-87, 88].
template <bool is_normal = false>
HWY_INLINE Floats bounded_exp(Floats x) {
  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
  const Floats magic = all(12582912.0F);
  const Floats shifted = MulAdd(x, all(log2_e), magic);
  const Floats whole = shifted - magic;
  const Floats r = hn::NegMulAdd(whole, all(ln2_low), hn::NegMulAdd(whole, all(ln2_high), x));
  const Floats p =
      polynomial(r, 0.00139504904F, 0.00836889073F, 0.041666206F, 0.166665182F, 0.5F, 1.0F, 1.0F);
#if HWY_TARGET <= HWY_AVX3
  return Floats{_mm512_maskz_scalef_ps(0xffff, p.raw, whole.raw)};
#else
  const auto n = hn::BitCast(ints, shifted) - hn::BitCast(ints, magic);
  if (is_normal) return p * power_of_two(n);
  // Two factors reach the subnormal numbers and infinity, which one exponent field cannot.
  const auto half = hn::ShiftRight<1>(n);
  return p * power_of_two(half) * power_of_two(n - half);
#endif
}

/// Zero below `least`. Such lanes compute exp(0), since an underflow is slow on many processors.
/// `x` is at most 89, or 88 if `least` keeps the result normal.
template <int least>
HWY_INLINE Floats exp_from(Floats x) {
  const auto tiny = x < all(least);
  return IfThenZeroElse(tiny, bounded_exp<(least >= -87)>(IfThenZeroElse(tiny, x)));
}

HWY_INLINE Floats exp(Floats x) { return exp_from<-104>(IfThenElse(x > all(89), all(89), x)); }

HWY_INLINE Floats log(Floats x) {
  const auto subnormal = x < all(std::numeric_limits<float>::min());
  const auto bits = hn::BitCast(ints, IfThenElse(subnormal, x * all(0x1p24F), x));
  // x = m * 2^e with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 atanh(s).
  const auto exponent = hn::ShiftRight<23>(bits - hn::BitCast(ints, all(sqrt_half)));
  const Floats m = hn::BitCast(floats, bits - hn::ShiftLeft<23>(exponent));
  const Floats e = hn::ConvertTo(floats, exponent) - IfThenElseZero(subnormal, all(24));
  const Floats s = (m - all(1)) / (m + all(1));
  const Floats log_m = s * polynomial(s * s, 0.298722237F, 0.399775237F, 0.666667759F, 2.0F);
  const Floats finite = MulAdd(e, all(ln2_high), MulAdd(e, all(ln2_low), log_m));
  const Floats not_positive = IfThenElse(x == all(0), all(-infinity), hn::NaN(floats));
  return IfThenElse(x > all(0), IfThenElse(x == all(infinity), x, finite), not_positive);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats e = exp_from<-104>(hn::Neg(Abs(x)));
  return IfThenElse(x < all(0), e, all(1)) / (all(1) + e);
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats small =
      x * polynomial(x * x, 0.0164586119F, -0.0526840687F, 0.133209407F, -0.333329588F, 1.0F);
  const Floats e = exp_from<-40>(all(-2) * Abs(x));
  return IfThenElse(Abs(x) < all(0.55F), small, hn::CopySignToAbs((all(1) - e) / (all(1) + e), x));
}

/// For t >= 0. It is below 2e-10 where it is cut to 0.
HWY_INLINE Floats erfc(Floats t) {
  const auto far = t > all(4.5F);
  t = IfThenZeroElse(far, t);
  const Floats slope =
      polynomial(t, -4.94825088e-07F, 1.10696792e-05F, -0.000105212486F, 0.000539389381F, -0.00142180244F,
                 -0.000165547361F, 0.0193859525F, -0.102864176F, -0.636604786F, -1.12837994F);
  return IfThenZeroElse(far, bounded_exp<true>(t * slope));
}

HWY_INLINE Floats erf(Floats x) {
  const Floats small =
      x * polynomial(x * x, 0.0047199144F, -0.0267581493F, 0.112828381F, -0.376126081F, 1.12837911F);
  return IfThenElse(Abs(x) < all(0.5F), small, hn::CopySign(all(1) - erfc(Abs(x)), x));
}

HWY_INLINE Floats gelu(Floats x) {
  const Floats tail = all(0.5F) * erfc(Abs(x) * all(sqrt_half));
  return x * IfThenElse(x < all(0), tail, all(1) - tail);
}

/// (1 + tanh(u)) / 2 is sigmoid(2u), and the factors are 2 sqrt(2 / pi) times 0.044715 and 1.
HWY_INLINE Floats gelu_tanh(Floats x) {
  return x * sigmoid(x * polynomial(x * x, 0.0713548163F, 1.59576912F));
}

// These two keep a NaN in `x`. So do x86's own instructions, in their second operand.
#if HWY_TARGET <= HWY_AVX2
HWY_INLINE Floats at_least(Floats bound, Floats x) { return hn::Max(bound, x); }
HWY_INLINE Floats at_most(Floats bound, Floats x) { return hn::Min(bound, x); }
#else
HWY_INLINE Floats at_least(Floats bound, Floats x) { return IfThenElse(x < bound, bound, x); }
HWY_INLINE Floats at_most(Floats bound, Floats x) { return IfThenElse(x > bound, bound, x); }
#endif

// These two return NaN for a NaN in either place.
HWY_INLINE Floats maximum(Floats a, Floats b) { return IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b); }
HWY_INLINE Floats minimum(Floats a, Floats b) { return IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b); }

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
