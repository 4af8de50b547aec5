#pragma once

#include <cstdint>

#include "base/dtype.hpp"

namespace ferrule {

/// The one meaning of a cast, which every target follows:
///   to a float       rounds to nearest even, and overflows to infinity, or else NaN, or else the largest
///                    value, whichever the type has. Without a NaN, NaN gives 0
///   to f8e8m0        takes the magnitude, rounds ties up, and underflows to the smallest value
///   to bool          is `x != 0`
///   between integers wraps
///   float to integer truncates and saturates; NaN gives 0
void convert(DType from, const void* source, DType to, void* destination, int64_t count);

}  // namespace ferrule
