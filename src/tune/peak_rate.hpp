#pragma once

#include "tune/solver.hpp"

namespace ferrule {

/// The operations in a millisecond that the device reaches at best on contractions of this type.
inline double peak_rate(const Roofline& roofline, DType operands, bool fast_math) {
  if (bit_width(operands) <= 8) return roofline.byte_rate;
  if (bit_width(operands) <= 16) return roofline.narrow_rate;
  return operands == DType::F32 && fast_math ? roofline.fast_f32_rate : roofline.f32_rate;
}

}  // namespace ferrule
