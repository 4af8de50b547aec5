#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "base/tensor.hpp"

namespace ferrule {

/// The one table of tolerances for work done in `dtype`. It is 0 for integers and bool.
double tolerance_for(DType dtype);
/// For f32 contractions whose operands were rounded to TF32, which has the precision of f16.
inline double tf32_tolerance() { return tolerance_for(DType::F16); }

/// Types, shapes, NaNs and infinities must be the same. Any other float may be off by `tolerance` times the
/// sum of its expected magnitude and the median one, which allows for sums that cancel. The tolerance
/// defaults to that of the tensors' type.
testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                  std::optional<double> tolerance = std::nullopt);
testing::AssertionResult is_close(const Tensors& actual, const Tensors& expected,
                                  std::optional<double> tolerance = std::nullopt);

}  // namespace ferrule
