#include "base/storage_types.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ferrule {
namespace {

using Specials = FloatFormat::Specials;

uint32_t magnitude_mask(const FloatFormat& format) {
  return (1U << (format.exponent_bits + format.mantissa_bits)) - 1;
}

uint32_t sign_mask(const FloatFormat& format) {
  return format.mantissa_bits > 0 ? magnitude_mask(format) + 1 : 0;
}

/// Subnormals take the first exponent code, where there is a mantissa to hold them.
int lowest_exponent(const FloatFormat& format) { return (format.mantissa_bits > 0 ? 1 : 0) - format.bias; }

}  // namespace

float decode_float(const FloatFormat& format, uint8_t code) {
  const uint32_t magnitude = code & magnitude_mask(format), hidden = 1U << format.mantissa_bits;
  const float sign = (code & sign_mask(format)) != 0 ? -1 : 1;
  if (format.specials == Specials::NegativeZero && code == sign_mask(format)) return NAN;
  if (magnitude > format.largest_code()) {
    const bool is_infinite = format.specials == Specials::Ieee && magnitude % hidden == 0;
    return std::copysign(is_infinite ? INFINITY : NAN, sign);
  }
  const int exponent = static_cast<int>(magnitude / hidden) - format.bias, lowest = lowest_exponent(format);
  const uint32_t significand = magnitude % hidden + (exponent < lowest ? 0 : hidden);
  return sign *
         std::ldexp(static_cast<float>(significand), std::max(exponent, lowest) - format.mantissa_bits);
}

uint8_t encode_float(const FloatFormat& format, float value) {
  const uint32_t sign = std::signbit(value) ? sign_mask(format) : 0;
  if (std::isnan(value)) {
    if (format.specials == Specials::None) return 0;
    return format.specials == Specials::NegativeZero ? sign_mask(format) : sign | magnitude_mask(format);
  }
  const auto bits = std::bit_cast<uint32_t>(std::abs(value));
  const int field = static_cast<int>(bits >> 23), exponent = std::max(field - 127, lowest_exponent(format));
  const uint32_t significand = (bits & 0x7fffff) | (field > 0 ? 0x800000 : 0);
  const int dropped = std::min(23 - format.mantissa_bits + exponent - (std::max(field, 1) - 127), 31);
  const uint32_t steps = (significand + (1U << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  // The hidden bit of `steps`, and any carry out of it, add to the exponent.
  const int code = (exponent + format.bias - 1) * (1 << format.mantissa_bits) + static_cast<int>(steps);
  // Past the largest value comes infinity, or else NaN, if the format has either.
  const auto overflow = static_cast<int>(format.largest_code()) + (format.specials == Specials::None ? 0 : 1);
  if (code == 0 && format.specials == Specials::NegativeZero) return 0;
  return sign | std::clamp(code, 0, overflow);
}

int64_t packed_size(DType type, int64_t count) { return (count * bit_width(type) + 7) / 8; }

void unpack_codes(DType type, const uint8_t* packed, uint8_t* codes, int64_t count) {
  const int bits = bit_width(type);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = i * bits, last = first + bits - 1;
    const uint32_t window = packed[first / 8] | packed[last / 8] << 8;
    codes[i] = window >> first % 8 & ((1U << bits) - 1);
  }
}

}  // namespace ferrule
