// The storage types: twins of the rows of base/dtype.cpp, and of the codes in base/storage_types.cpp.
#pragma once

#include "types.cuh"

namespace ferrule::device {

template <int Width, bool Signed>
struct SmallInteger {
  static constexpr i32 lowest = Signed ? -(1 << (Width - 1)) : 0, highest = lowest + (1 << Width) - 1;
  u8 bits;

  static FERRULE_DEVICE SmallInteger wrapped(u32 x) { return {u8(x & ((1 << Width) - 1))}; }
};

template <int Width, bool Signed>
FERRULE_DEVICE i32 decode(SmallInteger<Width, Signed> x) {
  return (x.wrapped(x.bits).bits ^ -x.lowest) + x.lowest;
}

enum class Specials { None, Ieee, AllOnes, NegativeZero };

template <int Exponent, int Mantissa, int Bias, Specials Kind>
struct SmallFloat {
  static constexpr u32 ones = (1 << (Exponent + Mantissa)) - 1, sign = Mantissa > 0 ? ones + 1 : 0;
  static constexpr u32 largest = ones - (Kind == Specials::Ieee ? 1 << Mantissa : Kind == Specials::AllOnes);
  static constexpr i32 lowest_exponent = (Mantissa > 0) - Bias;
  u8 bits;
};

template <int Exponent, int Mantissa, int Bias, Specials Kind>
FERRULE_DEVICE f32 decode(SmallFloat<Exponent, Mantissa, Bias, Kind> x) {
  const u32 magnitude = x.bits & x.ones;
  u32 wide = (magnitude << (23 - Mantissa)) + ((127 - Bias) << 23);
  if constexpr (Mantissa == 0) {
    if (wide == 0) wide = 1 << 22;
  } else if (magnitude >> Mantissa == 0) {
    wide = bit_cast<u32>(f32(magnitude) * from_bits<f32>((128 - Bias - Mantissa) << 23));
  }
  if (magnitude > x.largest)
    wide = Kind == Specials::Ieee && magnitude == x.largest + 1 ? 0x7f800000 : 0x7fc00000;
  if (Kind == Specials::NegativeZero && x.bits == x.sign) wide = 0x7fc00000;
  return from_bits<f32>(wide | (x.bits & x.sign ? 1U << 31 : 0));
}

template <int Exponent, int Mantissa, int Bias, Specials Kind>
FERRULE_DEVICE void encode(f32 x, SmallFloat<Exponent, Mantissa, Bias, Kind>& result) {
  using T = SmallFloat<Exponent, Mantissa, Bias, Kind>;
  const auto at_least = [](i32 value, i32 bound) { return value < bound ? bound : value; };
  const auto at_most = [](i32 value, i32 bound) { return value > bound ? bound : value; };
  const u32 bits = bit_cast<u32>(x), sign = bits >> 31 ? T::sign : 0;
  const i32 field = bits >> 23 & 0xff, exponent = at_least(field - 127, T::lowest_exponent);
  const u32 significand = (bits & 0x7fffff) | (field > 0 ? 0x800000 : 0);
  const i32 dropped = at_most(23 - Mantissa + exponent - (at_least(field, 1) - 127), 31);
  const u32 steps = (significand + (1U << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  const i32 code = (exponent + Bias - 1) * (1 << Mantissa) + i32(steps);
  result.bits = sign | at_most(at_least(code, 0), T::largest + (Kind != Specials::None));
  if (Kind == Specials::NegativeZero && code == 0) result.bits = 0;
  if (x != x)
    result.bits = Kind == Specials::None ? 0 : (Kind == Specials::NegativeZero ? T::sign : sign | T::ones);
}

using i2 = SmallInteger<2, true>;
using i4 = SmallInteger<4, true>;
using u2 = SmallInteger<2, false>;
using u4 = SmallInteger<4, false>;
using f4e2m1 = SmallFloat<2, 1, 1, Specials::None>;
using f6e2m3 = SmallFloat<2, 3, 1, Specials::None>;
using f6e3m2 = SmallFloat<3, 2, 3, Specials::None>;
using f8e4m3fn = SmallFloat<4, 3, 7, Specials::AllOnes>;
using f8e4m3fnuz = SmallFloat<4, 3, 8, Specials::NegativeZero>;
using f8e5m2 = SmallFloat<5, 2, 15, Specials::Ieee>;
using f8e5m2fnuz = SmallFloat<5, 2, 16, Specials::NegativeZero>;
using f8e8m0 = SmallFloat<8, 0, 127, Specials::AllOnes>;

}  // namespace ferrule::device
