// The running total along one axis. A warp takes one line, 32 elements at a time.
#pragma once

#include "math.cuh"

namespace ferrule::device {

template <class T>
struct ScanParams {
  const T* in;
  T* out;
  /// The tensor is [lines / stride, length, stride].
  i64 lines, length, stride;
};

template <Real T>
FERRULE_DEVICE T log_add_exp(T a, T b) {
  const T high = math::max(a, b);
  return math::isinf(high) ? high : high + math::log1p(math::exp(math::min(a, b) - high));
}

template <class Total, int Threads, class T, class Combine>
FERRULE_DEVICE void scan(const ScanParams<T>& p, Combine combine) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const int lane = thread_index() % warp_size;
  const i64 line = (i64(block_index()) * Threads + thread_index()) / warp_size;
  if (line >= p.lines) return;
  const i64 start = line / p.stride * p.length * p.stride + line % p.stride;

  Total carried = 0;
  for (i64 first = 0; first < p.length; first += warp_size) {
    const bool inside = first + lane < p.length;
    const i64 at = start + (first + lane) * p.stride;
    Total total = inside ? convert<Total>(p.in[at]) : Total(0);
    FERRULE_UNROLL
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const Total earlier = shuffle(total, lane < distance ? lane : lane - distance);
      if (lane >= distance) total = combine(earlier, total);
    }
    if (first > 0) total = combine(carried, total);
    if (inside) p.out[at] = convert<T>(total);
    carried = shuffle(total, warp_size - 1);
  }
}

}  // namespace ferrule::device
