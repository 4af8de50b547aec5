#pragma once

#include "base/dtype.hpp"

namespace ferrule {

inline bool is_byte_integer(DType type) { return type == DType::I8 || type == DType::U8; }

/// A type whose products are summed in 32 bits, and stay so.
inline bool is_quantized_operand(DType type) { return is_byte_integer(type) || type == DType::F8E4M3FN; }

}  // namespace ferrule
