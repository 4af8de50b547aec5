// Pools regions of interest, as ops/roi_pool.hpp says. A thread computes one channel of one bin, so a warp
// reads whole pixels.
#pragma once

#include "math.cuh"

namespace ferrule::device {

enum class RoiPoolKind { Mean, MaxCorner, MaxPixel };

template <class T>
struct RoiPoolParams {
  const T* x;
  const i64* images;
  const f64 *rows, *columns;
  T* out;
  i64 size, batch, height, width, channels, bins_down, bins_across, most_samples;
};

/// The two pixels between which a sample lies along one axis.
template <class Total>
struct RoiSample {
  FERRULE_DEVICE RoiSample(const f64* grid, int sample, i64 size) {
    const f64 stated = grid[0] + sample * grid[1];
    inside = size > 0 && stated >= -1 && stated <= f64(size);
    const f64 at = inside ? math::min(math::max(stated, 0.0), f64(size - 1)) : 0;
    low = i64(at);
    high = low + 1 < size ? low + 1 : low;
    fraction = Total(at - f64(low));
  }

  bool inside;
  i64 low, high;
  Total fraction;
};

template <RoiPoolKind Kind, class Total, int Threads, class T>
FERRULE_DEVICE void roi_pool(const RoiPoolParams<T>& p) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const i64 at = i64(block_index()) * Threads + thread_index();
  if (at >= p.size) return;
  const i64 bin = at / p.channels, line = bin / p.bins_across, region = line / p.bins_down;
  const f64 *rows = p.rows + 3 * line,
            *columns = p.columns + 3 * (region * p.bins_across + bin % p.bins_across);
  const i64 image = p.images[region], height = image >= 0 && image < p.batch ? p.height : 0;
  const auto pixel = [&](i64 y, i64 x) {
    return convert<Total>(p.x[((image * height + y) * p.width + x) * p.channels + at % p.channels]);
  };
  const auto pooled = [](Total a, Total b) { return Kind == RoiPoolKind::Mean ? a + b : math::max(a, b); };

  Total total = 0;
  int samples = 0;
  for (int i = 0; i < rows[2] && i < p.most_samples; ++i) {
    const RoiSample<Total> y(rows, i, height);
    for (int j = 0; j < columns[2] && j < p.most_samples; ++j) {
      const RoiSample<Total> x(columns, j, p.width);
      Total value = y.inside && x.inside ? pixel(y.low, x.low) : 0;
      if (y.inside && x.inside && Kind != RoiPoolKind::MaxPixel) {
        value = pooled(pooled((1 - y.fraction) * (1 - x.fraction) * value,
                              (1 - y.fraction) * x.fraction * pixel(y.low, x.high)),
                       pooled(y.fraction * (1 - x.fraction) * pixel(y.high, x.low),
                              y.fraction * x.fraction * pixel(y.high, x.high)));
      }
      total = samples++ == 0 ? value : pooled(total, value);
    }
  }
  p.out[at] = convert<T>(Kind == RoiPoolKind::Mean && samples > 0 ? total / Total(samples) : total);
}

}  // namespace ferrule::device
