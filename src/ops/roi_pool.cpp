#include "ops/roi_pool.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/parallel.hpp"
#include "ops/loops/loops.hpp"

namespace ferrule {
namespace {

/// The pixels that a bin's samples read along one axis.
struct Taps {
  Taps(const double* grid, int64_t size, RoiPoolKind pooling) {
    for (; samples < grid[2] && samples < RoiPool::most_samples; ++samples) {
      const double stated = grid[0] + samples * grid[1];
      if (size == 0 || !(stated >= -1 && stated <= static_cast<double>(size))) {
        misses = true;
        continue;
      }
      const double at = std::clamp(stated, 0.0, static_cast<double>(size - 1));
      const auto low = static_cast<int64_t>(at);
      const double fraction = pooling == RoiPoolKind::MaxPixel ? 0 : at - std::floor(at);
      weighted.emplace_back(low, 1 - fraction);
      if (pooling != RoiPoolKind::MaxPixel) weighted.emplace_back(std::min(low + 1, size - 1), fraction);
    }
  }

  std::vector<std::pair<int64_t, double>> weighted;
  int samples = 0;
  /// Whether some sample lies outside the image.
  bool misses = false;
};

template <class T>
void pool_bin(RoiPoolKind pooling, const T* image, int64_t width, const Taps& rows, const Taps& columns,
              std::vector<double>& totals) {
  const int64_t channels = std::ssize(totals);
  const int samples = rows.samples * columns.samples;
  const bool starts_at_zero = pooling == RoiPoolKind::Mean || samples == 0 || rows.misses || columns.misses;
  std::ranges::fill(totals, starts_at_zero ? 0 : -HUGE_VAL);
  for (const auto& [y, row_weight] : rows.weighted) {
    for (const auto& [x, column_weight] : columns.weighted) {
      const T* pixel = image + (y * width + x) * channels;
      const double weight = row_weight * column_weight / (pooling == RoiPoolKind::Mean ? samples : 1);
      if (pooling == RoiPoolKind::Mean) {
        for (int64_t c = 0; c < channels; ++c) totals[c] += weight * pixel[c];
      } else {
        for (int64_t c = 0; c < channels; ++c) {
          const double term = weight * pixel[c];
          if (term > totals[c] || std::isnan(term)) totals[c] = term;
        }
      }
    }
  }
}

template <class T>
void pool_regions(RoiPoolKind pooling, const Tensor& x, const Operands& at) {
  const int64_t height = x.shape()[1], width = x.shape()[2], channels = x.shape()[3];
  const int64_t bins_down = at.output.shape()[1], bins_across = at.output.shape()[2];
  parallel_for(at.output.shape()[0] * bins_down, 4, [&](int64_t begin, int64_t end) {
    std::vector<double> totals(channels);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t region = line / bins_down, image = at.inputs[1].data<int64_t>()[region];
      const bool exists = image >= 0 && image < x.shape()[0];
      const T* pixels = x.data<T>() + (exists ? image * height * width * channels : 0);
      const Taps rows(at.inputs[2].data<double>() + 3 * line, exists ? height : 0, pooling);
      for (int64_t bin = 0; bin < bins_across; ++bin) {
        const Taps columns(at.inputs[3].data<double>() + 3 * (region * bins_across + bin), width, pooling);
        pool_bin(pooling, pixels, width, rows, columns, totals);
        at.output.write((line * bins_across + bin) * channels, totals);
      }
    }
  });
}

}  // namespace

std::span<const std::string_view> roi_pool_kind_names() {
  static constexpr auto names = std::to_array<std::string_view>({"mean", "max_corner", "max_pixel"});
  return names;
}

Type infer(const RoiPool& /*op*/, const Types& inputs) {
  const Type &x = inputs[0], &images = inputs[1];
  if (!is_float(x.dtype) || x.rank() != 4) fail("the input must be images of floats, not {}", to_string(x));
  if (images.dtype != DType::I64 || images.rank() != 1) {
    fail("the regions' images must be a list of i64, but are {}", to_string(images));
  }
  for (const Type& grids : {inputs[2], inputs[3]}) {
    if (grids.rank() != 3 || grids != Type{DType::F64, {images.shape[0], grids.shape[1], 3}}) {
      fail("the grids must be f64[{}, bins, 3], but are {}", to_string(images.shape[0]), to_string(grids));
    }
  }
  return {x.dtype, {images.shape[0], inputs[2].shape[1], inputs[3].shape[1], x.shape[3]}};
}

void run_loops(const RoiPool& op, const Operands& at) {
  const Tensor x = at.inputs[0].cast(widened(at.output.dtype()));
  (x.dtype() == DType::F64 ? pool_regions<double> : pool_regions<float>)(op.pooling, x, at);
}

}  // namespace ferrule
