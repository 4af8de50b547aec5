#pragma once

#include "base/tensor.hpp"

namespace ferrule {

/// Uniform in [low, high], and the same on every machine. Float types round the same numbers.
Tensor random_tensor(DType dtype, const Shape& shape, uint64_t seed, double low, double high);
/// Floats from -1 to 1, integers from -9 (0 if unsigned) to 9, or either bool.
Tensor random_tensor(DType dtype, const Shape& shape, uint64_t seed);

}  // namespace ferrule
