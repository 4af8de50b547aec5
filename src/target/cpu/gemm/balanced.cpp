#include "target/cpu/gemm/balanced.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

namespace ferrule::cpu {
namespace {

/// The exponents of each row or each column, zeros aside. Their means are not swayed by a few large lines
/// that cross them.
struct Exponents {
  explicit Exponents(int64_t lines) : sums(lines), counts(lines) {}

  double total_count() const { return std::accumulate(counts.begin(), counts.end(), 0.0); }
  double mean() const { return std::accumulate(sums.begin(), sums.end(), 0.0) / total_count(); }
  double used_lines() const {
    return static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  }

  /// 2 to the line's mean exponent less `reference`, or 0 for a line of zeros.
  float scale(int64_t line, double reference) const {
    if (counts[line] == 0) return 0;
    return std::ldexp(1.0F, static_cast<int>(std::lround(1.0 * sums[line] / counts[line] - reference)));
  }

  std::vector<uint32_t> sums, counts;
};

float inverse(float scale) { return scale == 0 ? 0 : 1 / scale; }

void copy_panel(const BalancedPanels& layout, const Matrix& from, int64_t column, float* to) {
  const Panels& panels = layout.panels;
  const int64_t width = panels.width(column);
  float* const panel = to + panels.start(column);
  copy_block(panels.simd, from.from(0, column), layout.depth, panels.used(column), panel, width);
  std::fill(panel + layout.depth * width, panel + panels.depth * width, 0);
}

void count_panel(const Panels& panels, int64_t column, const float* packed, Exponents& rows,
                 Exponents& columns) {
  const int64_t width = panels.width(column);
  const float* line = packed + panels.start(column);
  uint32_t* const __restrict sums = &columns.sums[column], * const __restrict counts =
                                                               &columns.counts[column];
  for (int64_t k = 0; k < panels.depth; ++k, line += width) {
    uint32_t sum = 0, count = 0;
    for (int64_t j = 0; j < width; ++j) {
      const uint32_t exponent = std::bit_cast<uint32_t>(line[j]) >> 23 & 0xff,
                     is_used = exponent != 0 ? 1 : 0;
      sum += exponent, count += is_used;
      sums[j] += exponent, counts[j] += is_used;
    }
    rows.sums[k] += sum, rows.counts[k] += count;
  }
}

/// False if some column is left far above 1, or is not finite.
bool scale_panel(const BalancedPanels& layout, int64_t column, float* packed) {
  constexpr float largest_mean_square = 256;
  const int64_t width = layout.panels.width(column), depth = layout.panels.depth;
  const int64_t period = layout.panels.simd.pairing->period, lanes = layout.panels.simd.lanes;
  std::vector<float> inverses(width), squares(width), pairs(width);
  std::ranges::transform(std::span(packed + layout.column_scales + column, width), inverses.begin(), inverse);
  float* line = packed + layout.panels.start(column);
  for (int64_t k = 0; k < depth; ++k, line += width) {
    const float of_row = inverse(packed[layout.row_factors + k]);
    for (int64_t j = 0; j < width; ++j) {
      line[j] = line[j] * of_row * inverses[j];
      squares[j] += line[j] * line[j];
    }
    if (k % period % 2 == 0) continue;
    for (int64_t first = k % period / 2 * lanes; first < width; first += period / 2 * lanes) {
      for (int64_t j = first; j < first + lanes; ++j) pairs[j] += line[j] * line[j - width];
    }
  }
  std::ranges::copy(pairs, packed + layout.column_pairs + column);
  return std::ranges::all_of(
      squares, [&](float sum) { return sum <= largest_mean_square * static_cast<float>(depth); });
}

}  // namespace

BalancedPanels::BalancedPanels(const Simd& simd, int64_t depth, int64_t columns)
    : depth(depth),
      panels{simd, round_up(depth, simd.pairing->depth_multiple), columns},
      row_factors(panels.size()),
      column_scales(row_factors + round_up(depth, Pairing::row_multiple)),
      column_pairs(column_scales + round_up(columns, simd.lanes)),
      verdict(column_pairs + round_up(columns, simd.lanes)),
      size(verdict + 1) {}

bool BalancedPanels::pays(const Simd& simd, int64_t depth, int64_t columns) {
  constexpr int64_t least = 96, deepest = 1 << 14, widest = 1 << 23;
  return simd.gains_by_pairs && depth >= least && depth <= deepest && columns >= least && columns <= widest;
}

void BalancedPanels::pack(const Matrix& from, float* to) const {
  // The exponent's bias, less the way from a normal distribution's mean exponent up to its deviation.
  constexpr double bias = 127 - 1.4, least_density = 0.9;
  const int64_t step = panels.simd.panel_width;
  Exponents rows(panels.depth), columns(column_pairs - column_scales);
  for (int64_t column = 0; column < panels.columns; column += step) {
    copy_panel(*this, from, column, to);
    count_panel(panels, column, to, rows, columns);
  }
  std::fill(to + row_factors, to + size, 0);
  // A column that skips a large element must not be given that element's rounding error.
  if (rows.total_count() <= least_density * rows.used_lines() * columns.used_lines()) return;

  for (int64_t k = 0, period = panels.simd.pairing->period; k < depth; ++k) {
    const int64_t place = k % (2 * period);
    to[row_factors + k] = rows.scale(k, bias) * (place % 2 == 0 && place + 1 < period ? -1.0F : 1.0F);
  }
  const double overall = columns.mean();
  for (int64_t j = 0; j < panels.columns; ++j) to[column_scales + j] = columns.scale(j, overall);
  bool is_even = std::all_of(to + row_factors, to + column_pairs, [](float x) { return std::isfinite(x); });
  for (int64_t column = 0; is_even && column < panels.columns; column += step)
    is_even = scale_panel(*this, column, to);
  to[verdict] = is_even ? 1 : 0;
  for (int64_t column = 0; !is_even && column < panels.columns; column += step)
    copy_panel(*this, from, column, to);
}

}  // namespace ferrule::cpu
