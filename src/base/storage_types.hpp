// The codes of the storage types. kernels/storage_types.cuh is the device's twin.
#pragma once

#include "base/dtype.hpp"

namespace ferrule {

float decode_float(const FloatFormat& format, uint8_t code);
uint8_t encode_float(const FloatFormat& format, float value);

/// The value of a signed or unsigned code of `bits` bits.
inline int decode_integer(int bits, bool is_signed, uint8_t code) {
  const int sign = is_signed ? 1 << (bits - 1) : 0;
  return ((code & ((1 << bits) - 1)) ^ sign) - sign;
}

/// The bytes that `count` elements take when they follow one another with no gaps, lowest bits first.
int64_t packed_size(DType type, int64_t count);
/// Gives each of `count` such elements a byte.
void unpack_codes(DType type, const uint8_t* packed, uint8_t* codes, int64_t count);

}  // namespace ferrule
