// The Mersenne Twister, in one block. A word of the next state depends on none of the 226 before it, so the
// block makes each state in three strides.
#pragma once

#include "math.cuh"

namespace ferrule::device {

struct RandomParams {
  f64* out;
  /// How often this step has run.
  i32* draws;
  i64 size, seed, seed_step;
};

/// Needs two states of shared memory.
template <int Threads>
FERRULE_DEVICE void draw_uniform(const RandomParams& p) {
  constexpr int words = 624, stride = 227;
  static_assert(Threads >= words / 2);
  allow_next_kernel();
  wait_for_previous_kernel();
  const int thread = thread_index();
  u32 *state = reinterpret_cast<u32*>(shared_memory()), *next = state + words;
  if (thread == 0) {
    u32 word = u32(p.seed) + u32(atomic_add(p.draws, 1)) * u32(p.seed_step);
    for (int i = 0; i < words; ++i) {
      state[i] = word;
      word = 1812433253U * (word ^ word >> 30) + i + 1;
    }
  }
  sync_threads();
  const auto tempered = [](u32 x) {
    x ^= x >> 11;
    x ^= x << 7 & 0x9d2c5680U;
    x ^= x << 15 & 0xefc60000U;
    return u64(x ^ x >> 18);
  };
  for (i64 first = 0; first < p.size; first += words / 2) {
    for (int i = thread; i - thread < words; i += stride) {
      if (thread < stride && i < words) {
        const u32 mixed = (state[i] & 0x80000000U) | ((i + 1 < words ? state[i + 1] : next[0]) & 0x7fffffffU);
        next[i] = (i < stride ? state[i + words - stride] : next[i - stride]) ^ mixed >> 1 ^
                  (mixed & 1) * 0x9908b0dfU;
      }
      sync_threads();
    }
    if (thread < words / 2 && first + thread < p.size) {
      const u64 high = tempered(next[2 * thread]) >> 5, low = tempered(next[2 * thread + 1]) >> 6;
      p.out[first + thread] = f64(high << 26 | low) * 0x1p-53;
    }
    u32* const spent = state;
    state = next;
    next = spent;
  }
}

}  // namespace ferrule::device
