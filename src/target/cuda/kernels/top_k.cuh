// A stable merge sort of each row that keeps only the first k of every run. `sort_tiles` makes the runs with
// a bitonic network in shared memory. Each `merge_runs` halves their number: every entry finds its place by
// a binary search of the other run. Runs are padded to one width with entries that sort last.
#pragma once

#include "math.cuh"

namespace ferrule::device {

struct alignas(16) SortEntry {
  u64 key;
  i64 position;
};

/// Where a pass leaves its runs of `width`. The last pass writes only the positions.
struct SortedRuns {
  SortEntry* entries;
  i64* positions;
  i64 is_last, width, runs_per_row, rows;

  FERRULE_DEVICE void put(i64 run, i64 rank, SortEntry entry) const {
    if (rank >= width || run >= rows * runs_per_row) return;
    if (is_last) {
      positions[run * width + rank] = entry.position;
    } else {
      entries[run * width + rank] = entry;
    }
  }
};

/// Keys ascend as the values do, with NaN last.
template <class T>
FERRULE_DEVICE u64 sort_key(T x) {
  constexpr u64 top_bit = u64(1) << 63;
  if constexpr (Same<T, u64>) {
    return x;
  } else if constexpr (Integer<T>) {
    return u64(i64(x)) ^ top_bit;
  } else {
    const f64 real = convert<f64>(x);
    if (real != real) return ~u64(0);
    return real < 0 ? ~bit_cast<u64>(real) : bit_cast<u64>(real) | top_bit;
  }
}

template <class T>
struct SortTilesParams {
  SortedRuns to;
  const T* in;
  /// A tile is a power of two, at most the block's `Slots`. Keys are XORed with `flips`.
  i64 length, tile, flips;
};

template <int Threads, int Slots, class T>
FERRULE_DEVICE void sort_tiles(const SortTilesParams<T>& p) {
  allow_next_kernel();
  wait_for_previous_kernel();
  SortEntry* slots = reinterpret_cast<SortEntry*>(shared_memory());
  const int tile = int(p.tile);
  const i64 first_run = i64(block_index()) * (Slots / tile);
  for (int slot = thread_index(); slot < Slots; slot += Threads) {
    const i64 run = first_run + slot / tile, row = run / p.to.runs_per_row;
    const i64 position = run % p.to.runs_per_row * tile + slot % tile;
    const bool inside = row < p.to.rows && position < p.length;
    slots[slot] = {inside ? sort_key(p.in[row * p.length + position]) ^ u64(p.flips) : ~u64(0), position};
  }
  sync_threads();
  for (int size = 2; size <= tile; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      for (int pair = thread_index(); pair < Slots / 2; pair += Threads) {
        const int low = 2 * pair - (pair & (distance - 1));
        // Mirroring the first step of each size lets every comparison ascend.
        const int high = low ^ (2 * distance == size ? size - 1 : distance);
        const SortEntry a = slots[low], b = slots[high];
        if (b.key < a.key || (b.key == a.key && b.position < a.position)) slots[low] = b, slots[high] = a;
      }
      sync_threads();
    }
  }
  for (int slot = thread_index(); slot < Slots; slot += Threads)
    p.to.put(first_run + slot / tile, slot % tile, slots[slot]);
}

struct MergeRunsParams {
  SortedRuns to;
  const SortEntry* in;
  i64 width, runs_per_row;
};

/// A thread for each entry of each pair of runs. The partner of an odd run out is all padding.
template <int Threads>
FERRULE_DEVICE void merge_runs(const MergeRunsParams& p) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const i64 thread = i64(block_index()) * Threads + thread_index();
  const i64 rank = thread % p.width, is_right = thread / p.width % 2, pair = thread / p.width / 2;
  const i64 row = pair / p.to.runs_per_row, left = pair % p.to.runs_per_row * 2;
  if (row >= p.to.rows) return;
  const SortEntry* runs = p.in + (row * p.runs_per_row + left) * p.width;
  if (left + 1 == p.runs_per_row) {
    return p.to.put(pair, is_right * p.width + rank, is_right ? SortEntry{~u64(0), 0} : runs[rank]);
  }
  const SortEntry entry = runs[is_right * p.width + rank];
  const SortEntry* other = runs + (1 - is_right) * p.width;
  i64 ahead = 0;
  for (i64 end = p.width; ahead < end;) {
    const i64 middle = (ahead + end) / 2;
    const u64 key = other[middle].key;
    if (key < entry.key || (key == entry.key && is_right)) {
      ahead = middle + 1;
    } else {
      end = middle;
    }
  }
  p.to.put(pair, rank + ahead, entry);
}

}  // namespace ferrule::device
