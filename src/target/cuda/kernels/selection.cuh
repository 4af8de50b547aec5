// The operators of ops/selection.hpp. Each step of either depends on the one before, so one block does a
// whole vector or group.
#pragma once

#include "math.cuh"

namespace ferrule::device {

struct NonZeroParams {
  const bool* mask;
  i64* positions;
  i64 size;
};

/// Each thread takes a run of the mask, and a scan over the block tells it where its positions go. Shared
/// memory holds an i32 for each warp.
template <int Threads>
FERRULE_DEVICE void non_zero(const NonZeroParams& p) {
  constexpr int run = 16;
  allow_next_kernel();
  wait_for_previous_kernel();
  i32* warp_totals = reinterpret_cast<i32*>(shared_memory());
  const int lane = thread_index() % warp_size, warp = thread_index() / warp_size;
  i64 found = 0;
  for (i64 tile = 0; tile < p.size; tile += Threads * run) {
    const i64 first = tile + thread_index() * run;
    u32 bits = 0;
    i32 own = 0;
    FERRULE_UNROLL
    for (int i = 0; i < run; ++i) {
      if (first + i < p.size && p.mask[first + i]) bits |= 1U << i, ++own;
    }
    i32 so_far = own;
    FERRULE_UNROLL
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const i32 earlier = shuffle(so_far, lane < distance ? lane : lane - distance);
      if (lane >= distance) so_far += earlier;
    }
    if (lane == warp_size - 1) warp_totals[warp] = so_far;
    sync_threads();
    i64 next = found + so_far - own;
    for (int other = 0; other < Threads / warp_size; ++other) {
      if (other < warp) next += warp_totals[other];
      found += warp_totals[other];
    }
    sync_threads();
    for (int i = 0; i < run; ++i) {
      if (bits >> i & 1) p.positions[next++] = first + i;
    }
  }
  for (i64 i = found + thread_index(); i < p.size; i += Threads) p.positions[i] = 0;
}

using Box = Vec<f32, 4>;

struct SuppressParams {
  const Box* boxes;
  const bool* eligible;
  const f32* threshold;
  const i64* limit;
  bool* kept;
  i64 count;
};

FERRULE_DEVICE f32 area(Box box) { return math::relu(box[2] - box[0]) * math::relu(box[3] - box[1]); }

FERRULE_DEVICE bool overlaps(Box a, Box b, f32 threshold) {
  const f32 shared =
      area({math::max(a[0], b[0]), math::max(a[1], b[1]), math::min(a[2], b[2]), math::min(a[3], b[3])});
  return shared > 0 && shared / (area(a) + area(b) - shared) > threshold;
}

/// All threads walk to the next box that is still kept, and share out the later ones that it may suppress.
template <int Threads>
FERRULE_DEVICE void suppress(const SuppressParams& p) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const i64 first = block_index() * p.count, end = first + p.count;
  const f32 threshold = *p.threshold;
  i64 room = *p.limit;
  for (i64 i = first + thread_index(); i < end; i += Threads) p.kept[i] = p.eligible[i] && room > 0;
  sync_threads();
  for (i64 best = first; best < end && room > 0; ++best) {
    if (!p.kept[best]) continue;
    const Box box = p.boxes[best];
    --room;
    for (i64 i = best + 1 + thread_index(); i < end; i += Threads) {
      if (p.kept[i] && (room == 0 || overlaps(box, p.boxes[i], threshold))) p.kept[i] = false;
    }
    sync_threads();
  }
}

}  // namespace ferrule::device
