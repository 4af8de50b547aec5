#pragma once

#include "ops/scalar.hpp"

namespace ferrule {

/// `a[i] = fn(a[i], b[i])`, for any function but Where. A unary one ignores `b`. The values are those of
/// `type` as `Tensor::read` gives them, and `Tensor::write` rounds or wraps the results.
void apply_to_each(Fn fn, DType type, std::span<double> a, const double* b);
void apply_to_each(Fn fn, DType type, std::span<int64_t> a, const int64_t* b);

}  // namespace ferrule
