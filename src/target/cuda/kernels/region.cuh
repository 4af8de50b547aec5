// What generated region kernels are written in.
#pragma once

#include "math.cuh"
#include "tensor_core.cuh"

namespace ferrule::device {

/// As in device/device.hpp.
struct Fault {
  i64 index, extent;
  i32 raised;
};

/// A kernel's part in its wave, as `Overlap` in device/device.hpp describes it.
struct Wave {
  static constexpr int leads = 1, follows = 2;
  int overlap;

  FERRULE_DEVICE void start() const {
    if (overlap != leads) allow_next_kernel();
  }
  FERRULE_DEVICE void wait_for_inputs() const {
    if (overlap == follows) return see_earlier_writes();
    wait_for_previous_kernel();
    if (overlap == leads) allow_next_kernel();
  }
  /// Whoever waits for this kernel then waits for the whole wave.
  FERRULE_DEVICE void finish() const {
    if (overlap == follows && block_index() == block_count() - 1) wait_for_previous_kernel();
  }
};

/// Index arithmetic at one width. An unsigned division is the quicker one, so `quotient` is used where the
/// signs are known.
template <class Index>
struct Indexing {
  static FERRULE_DEVICE Index quotient(Index a, Index b) { return Index(Bits<Index>(a) / Bits<Index>(b)); }
  static FERRULE_DEVICE Index floor_div(Index a, Index b) {
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
  }

  static FERRULE_DEVICE Index lookup(i64 index, i64 extent, bool matters, Fault* fault) {
    const i64 wrapped = index < 0 ? index + extent : index;
    if (wrapped >= 0 && wrapped < extent) return Index(wrapped);
    if (matters && atomic_exchange(&fault->raised, 1) == 0) {
      fault->index = index;
      fault->extent = extent;
    }
    return 0;
  }
};

template <Integer A, Integer B>
FERRULE_DEVICE auto min(A a, B b) {
  return a < b ? a : b;
}
template <Integer A, Integer B>
FERRULE_DEVICE auto max(A a, B b) {
  return a < b ? b : a;
}

template <int N, class T>
FERRULE_DEVICE Vec<T, N> load(const T* address) {
  return *reinterpret_cast<const Vec<T, N>*>(address);
}
template <int N, class T>
FERRULE_DEVICE void store(T* address, Vec<T, N> value) {
  *reinterpret_cast<Vec<T, N>*>(address) = value;
}

/// A vector as whole words. The compiler would take narrower lanes apart at once, and so wait for their load.
template <class T, int N>
using Words = Vec<u32, N * sizeof(T) / 4>;

/// Zeros unless the condition holds.
template <int N, class T>
FERRULE_DEVICE Words<T, N> load_words_if(bool condition, const T* address) {
  Words<T, N> words = {};
  if constexpr (sizeof(words) == 16) {
    load_if(condition, address, words);
  } else if (condition) {
    words = *reinterpret_cast<const Words<T, N>*>(address);
  }
  return words;
}

template <int N, class T>
FERRULE_DEVICE Vec<T, N> load_or_zeros(bool condition, const T* address) {
  if constexpr (sizeof(Vec<T, N>) == 16) return bit_cast<Vec<T, N>>(load_words_if<N>(condition, address));
  return condition ? load<N>(address) : Vec<T, N>();
}

/// A scalar or a vector.
template <class T, class Value>
FERRULE_DEVICE void store_where(bool condition, T* address, Value value) {
  if constexpr (sizeof(Value) == 16) {
    store_if(condition, address, bit_cast<Vec<u32, 4>>(value));
  } else if constexpr (sizeof(Value) > 1 && sizeof(Value) < 16) {
    store_if(condition, address, bit_cast<Bits<Value>>(value));
  } else if (condition) {
    *reinterpret_cast<Value*>(address) = value;
  }
}

template <int N, class Compute>
FERRULE_DEVICE auto each_lane(Compute compute) {
  Vec<decltype(compute(0)), N> result;
  FERRULE_UNROLL
  for (int lane = 0; lane < N; ++lane) result[lane] = compute(lane);
  return result;
}

/// `convert<To>(nearbyint(x))` for u8 or i8, which the card does for two lanes in one instruction.
template <class To, class X>
FERRULE_DEVICE auto nearest_byte(X x) {
  if constexpr (requires(Vec<To, lane_count<X> + !lane_count<X>> bytes) { encode_nearest(x, bytes); }) {
    Vec<To, lane_count<X>> bytes;
    encode_nearest(x, bytes);
    return bytes;
  } else {
    return convert<To>(math::nearbyint(x));
  }
}

template <class T, int N, class Combine>
FERRULE_DEVICE T across_lanes(Vec<T, N> x, Combine combine) {
  FERRULE_UNROLL
  for (int half = N / 2; half > 0; half /= 2) {
    FERRULE_UNROLL
    for (int lane = 0; lane < half; ++lane) x[lane] = combine(x[lane], x[lane + half]);
  }
  return x[0];
}

/// The threads that share one row: in each of a cluster's `Blocks` blocks, `Size` that are `Stride` apart.
/// All are powers of two.
template <int Threads, int Size, int Stride, int Blocks = 1>
struct Team {
  static constexpr int per_block = Threads / Size;

  static FERRULE_DEVICE u32 cluster() { return block_index() / Blocks; }
  /// Which of the cluster's teams this is, and which of its threads.
  static FERRULE_DEVICE int number() { return Stride == 1 ? thread_index() / Size : thread_index() % Stride; }
  static FERRULE_DEVICE int member() {
    return block_index() % Blocks * Size + thread_index() / Stride % Size;
  }

  /// Where this thread keeps its 16 bytes of a position of the row.
  template <class T>
  static FERRULE_DEVICE T* staged(int start, u32 position) {
    return reinterpret_cast<T*>(shared_memory() + start +
                                16 * (position / (Size * Blocks) * Threads + thread_index()));
  }

  /// Gives every member the same combination of all their values. The whole block calls it, and it takes a
  /// value of shared memory for each thread if a team spans warps.
  template <class T, class Combine>
  static FERRULE_DEVICE T all_reduce(T x, Combine combine) {
    constexpr int span = Size * Stride;
    FERRULE_UNROLL
    for (int mask = Stride; mask < span && mask < warp_size; mask *= 2) x = combine(x, exchange(x, mask));
    if constexpr (Size > 1 && span > warp_size) {
      constexpr int step = Stride > warp_size ? Stride : warp_size;
      T* partial = reinterpret_cast<T*>(shared_memory());
      partial[thread_index()] = x;
      sync_threads();
      partial += thread_index() / span * span + thread_index() % step;
      x = partial[0];
      FERRULE_UNROLL
      for (int other = step; other < span; other += step) x = combine(x, partial[other]);
      sync_threads();
    }
    if constexpr (Blocks > 1) {
      T* partial = reinterpret_cast<T*>(shared_memory()) + number();
      if (member() % Size == 0) *partial = x;
      meet_cluster();
      x = *in_other_block(partial, 0);
      FERRULE_UNROLL
      for (int rank = 1; rank < Blocks; ++rank) x = combine(x, *in_other_block(partial, rank));
      finish_remote_reads();
    }
    return x;
  }

 private:
  template <class T>
  static FERRULE_DEVICE T exchange(T x, int mask) {
    if constexpr (lane_count<T> == 0) {
      return shuffle_xor(x, mask);
    } else {
      return each_lane<lane_count<T>>([&](int lane) { return shuffle_xor(x[lane], mask); });
    }
  }
};

}  // namespace ferrule::device
