// How a result is held against the expected one.
#pragma once

#include <optional>

#include "base/tensor.hpp"

namespace ferrule::cli {

/// An element may be off by `atol + rtol * |expected|`.
struct ElementTolerance {
  double atol = 0, rtol = 0;
};

/// The defaults of `test`, which are ONNX Runtime's for such folders.
constexpr ElementTolerance test_data_tolerance = {.atol = 1e-5, .rtol = 1e-3};

/// The default of `verify` for all three of its tolerances, by the coarsest type in which a run computes.
constexpr double verify_tolerance(DType coarsest) {
  switch (coarsest) {
    case DType::I4: return 0.1;
    case DType::I8:
    case DType::F8E4M3FN: return 0.05;
    case DType::BF16: return 0.04;
    case DType::F16: return 0.01;
    default: return 0.001;
  }
}

/// The places that have some property.
struct Tally {
  int64_t count = 0, first = 0;
  void add(int64_t position) {
    if (count++ == 0) first = position;
  }
};

struct Difference {
  /// Over the places where both are finite: the root of the mean squared error, as a fraction of the largest
  /// magnitude, and the largest error.
  double rms = 0, largest = 0;
  int64_t largest_at = 0;
  /// Where both hold NaN, or the same infinity. These are no mismatch.
  Tally equally_not_finite;
  /// Where only one does, or they differ.
  Tally not_finite;
  /// Those, and the places beyond the tolerance.
  Tally mismatches;
  bool all_zero = true;
};

/// The shapes are equal. With no tolerance, finite values are never a mismatch.
Difference compare(const Tensor& expected, const Tensor& actual, std::optional<ElementTolerance> tolerance);

/// "at [1, 2] expected 0.5, got 0.25".
std::string describe_place(const Tensor& expected, const Tensor& actual, int64_t position);

}  // namespace ferrule::cli
