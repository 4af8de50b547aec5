#pragma once

#include <cstdint>

#include "base/dtype.hpp"

namespace ferrule {

/// The one meaning of a cast, which every target follows:
///   to a float       rounds to nearest even, and overflows to infinity
///   to bool          is `x != 0`
///   between integers wraps
///   float to integer truncates and saturates; NaN gives 0
void convert(DType from, const void* source, DType to, void* destination, int64_t count);

}  // namespace ferrule
