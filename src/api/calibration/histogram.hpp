#pragma once

#include "passes/low_precision.hpp"

namespace ferrule {

enum class RangeMethod {
  /// Every value that was seen.
  Max,
  /// All but one value in 100,000 at each end.
  Percentile,
  /// The least squared error of rounding to 256 even steps and of saturating, together.
  LeastError,
};

/// Counts floats by their leading bits. A bucket is at most 1/64 of its values wide at any magnitude, so one
/// pass is enough, and the order of the values does not matter.
class Histogram {
 public:
  /// Returns whether all values so far were finite. If not, there is no range.
  bool add(std::span<const float> values);
  Calibration::Range range(RangeMethod method) const;

 private:
  static constexpr int dropped_bits = 17;
  static constexpr uint32_t buckets_per_sign = 1 << (31 - dropped_bits);

  struct Side;
  Side side(bool is_negative) const;

  std::vector<int64_t> counts_ = std::vector<int64_t>(2 * buckets_per_sign);
  int64_t total_ = 0;
  Calibration::Range extremes_;
};

}  // namespace ferrule
