// The running sum along one axis. A warp takes one line, 32 elements at a time.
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

template <class Sum, int Threads, class T>
FERRULE_DEVICE void scan(const ScanParams<T>& p) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const int lane = thread_index() % warp_size;
  const i64 line = (i64(block_index()) * Threads + thread_index()) / warp_size;
  if (line >= p.lines) return;
  const i64 start = line / p.stride * p.length * p.stride + line % p.stride;

  Sum carried = 0;
  for (i64 first = 0; first < p.length; first += warp_size) {
    const bool inside = first + lane < p.length;
    const i64 at = start + (first + lane) * p.stride;
    Sum sum = inside ? convert<Sum>(p.in[at]) : Sum(0);
    FERRULE_UNROLL
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const Sum earlier = shuffle(sum, lane < distance ? lane : lane - distance);
      if (lane >= distance) sum = math::add(earlier, sum);
    }
    sum = math::add(carried, sum);
    if (inside) p.out[at] = convert<T>(sum);
    carried = shuffle(sum, warp_size - 1);
  }
}

}  // namespace ferrule::device
