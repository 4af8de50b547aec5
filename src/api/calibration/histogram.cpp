#include "api/calibration/histogram.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ferrule {

/// The magnitudes of the values of one sign.
struct Histogram::Side {
  struct Bucket {
    double middle, end, count;
  };
  /// Ascending, and none is empty.
  std::vector<Bucket> buckets;
  double largest = 0;

  /// The least limit that at most `allowed` values exceed.
  double limit_leaving_out(double allowed) const {
    for (size_t i = buckets.size(); i-- > 0;) {
      allowed -= buckets[i].count;
      if (allowed < 0) return buckets[i].end;
    }
    return 0;
  }

  double squared_error(double limit, double step) const {
    double sum = 0;
    for (const auto& [middle, end, count] : buckets) {
      // What is far below a step becomes 0, and loses only itself.
      const double rounding = std::min(middle * middle, step * step / 12),
                   excess = std::max(middle - limit, 0.0);
      sum += count * (rounding + excess * excess);
    }
    return sum;
  }

  /// While the other side keeps its own limit.
  double best_limit(const Side& other, double other_limit) const {
    constexpr double steps = 255;
    // Down to about 1/256 of the largest.
    constexpr int cuts = 275;
    double best = largest, least = HUGE_VAL;
    for (int cut = 0; cut < cuts; ++cut) {
      const double limit = largest * std::pow(0.98, cut), step = (limit + other_limit) / steps;
      const double error = squared_error(limit, step) + other.squared_error(other_limit, step);
      if (error < least) least = error, best = limit;
    }
    return best;
  }
};

bool Histogram::add(std::span<const float> values) {
  auto [low, high] = extremes_;
  for (const float value : values) {
    ++counts_[std::bit_cast<uint32_t>(value) >> dropped_bits];
    low = std::min(low, value), high = std::max(high, value);
  }
  extremes_ = {low, high};
  total_ += std::ssize(values);
  for (uint32_t i = std::bit_cast<uint32_t>(HUGE_VALF) >> dropped_bits; i < buckets_per_sign; ++i) {
    if (counts_[i] + counts_[buckets_per_sign + i] > 0) return false;
  }
  return true;
}

Histogram::Side Histogram::side(bool is_negative) const {
  Side side = {.largest = is_negative ? -extremes_.low : extremes_.high};
  const auto edge = [&](uint32_t i) {
    return std::min<double>(std::bit_cast<float>(i << dropped_bits), side.largest);
  };
  // The first bucket holds the zeros, which every range keeps exactly.
  for (uint32_t i = 1; i < buckets_per_sign; ++i) {
    const auto count = static_cast<double>(counts_[is_negative ? buckets_per_sign + i : i]);
    if (count > 0) side.buckets.push_back({(edge(i) + edge(i + 1)) / 2, edge(i + 1), count});
  }
  return side;
}

Calibration::Range Histogram::range(RangeMethod method) const {
  const Side negative = side(true), positive = side(false);
  double below = negative.largest, above = positive.largest;
  if (method == RangeMethod::Percentile) {
    const double allowed = static_cast<double>(total_) * 1e-5;
    below = negative.limit_leaving_out(allowed), above = positive.limit_leaving_out(allowed);
  } else if (method == RangeMethod::LeastError) {
    // The two ends meet only in the step, so they settle at once.
    for (int round = 0; round < 2; ++round)
      above = positive.best_limit(negative, below), below = negative.best_limit(positive, above);
  }
  // A tensor that is nearly all zeros must not lose the rest.
  return below + above > 0 ? Calibration::Range{static_cast<float>(0 - below), static_cast<float>(above)}
                           : extremes_;
}

}  // namespace ferrule
