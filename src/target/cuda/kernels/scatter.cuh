// A scatter turned into a gather, which needs no atomics and so gives the same bits on every run. The updates
// have been sorted by position, stably. A thread finds those of its element by binary search.
#pragma once

#include "math.cuh"

namespace ferrule::device {

template <class T>
struct ScatterParams {
  const T *data, *updates;
  const i64 *positions, *order;
  T* out;
  /// The data is [size / extent / run, extent, run], and the updates have `count` in place of `extent`.
  i64 size, extent, run, count;
};

/// With no `combine`, the last update replaces the element.
template <class Total, int Threads, class T, class... Combine>
FERRULE_DEVICE void scatter(const ScatterParams<T>& p, Combine... combine) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const i64 at = i64(block_index()) * Threads + thread_index();
  if (at >= p.size) return;
  const i64 position = at / p.run % p.extent;
  const T* updates = p.updates + at / p.run / p.extent * p.count * p.run + at % p.run;
  const auto first_at_or_past = [&](i64 wanted) {
    i64 first = 0;
    for (i64 end = p.count; first < end;) {
      const i64 middle = (first + end) / 2;
      if (p.positions[p.order[middle]] < wanted) {
        first = middle + 1;
      } else {
        end = middle;
      }
    }
    return first;
  };
  const auto lands_here = [&](i64 i) { return i >= 0 && i < p.count && p.positions[p.order[i]] == position; };

  if constexpr (sizeof...(combine) == 0) {
    const i64 last = first_at_or_past(position + 1) - 1;
    p.out[at] = lands_here(last) ? updates[p.order[last] * p.run] : p.data[at];
  } else {
    Total total = convert<Total>(p.data[at]);
    for (i64 i = first_at_or_past(position); lands_here(i); ++i)
      total = (combine(total, convert<Total>(updates[p.order[i] * p.run])), ...);
    p.out[at] = convert<T>(total);
  }
}

}  // namespace ferrule::device
