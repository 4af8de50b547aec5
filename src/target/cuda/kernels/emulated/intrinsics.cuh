// Host twins of ../intrinsics.cuh.
#pragma once

#include "emulated/interface.cuh"
#include "emulated/libm.cuh"
#include "types.cuh"

#define FERRULE_KERNEL_WITH_REGISTERS FERRULE_KERNEL
#define FERRULE_KERNEL(name, threads, min_blocks)      \
  constexpr unsigned ferrule_threads_##name = threads; \
  static void name
#define FERRULE_IN_PLACE

/// Follows the text of each kernel.
#define FERRULE_ENTRY(name)                                                                        \
  extern "C" __attribute__((visibility("default"))) const emulated::Entry ferrule_entry_##name = { \
      emulated::run_thread<name##_params, name>, sizeof(name##_params), ferrule_threads_##name};

namespace ferrule::emulated {

static thread_local Block* running;

template <class Parameter, void (*kernel)(Parameter)>
void run_thread(Block& block, const void* bytes) {
  running = &block;
  Parameter parameter;
  memcpy(&parameter, bytes, sizeof(parameter));
  kernel(parameter);
}

/// The value that each lane of the warp gave.
template <class T>
struct Exchange {
  static_assert(sizeof(T) <= sizeof(LaneData));

  Exchange(WarpOperation operation, const T& value) {
    LaneData mine;
    memcpy(&mine, &value, sizeof(T));
    lanes = running->exchange(operation, mine);
  }
  const T& operator[](unsigned lane) const { return *reinterpret_cast<const T*>(lanes + lane % 32); }

  const LaneData* lanes;
};

struct SourceLocation {
  const char* file;
  unsigned line;
};

/// What -fsanitize=alignment calls.
extern "C" __attribute__((used, no_sanitize("alignment"))) void __ubsan_handle_type_mismatch_v1(void* where,
                                                                                                void*) {
  const auto* location = static_cast<const SourceLocation*>(where);
  running->fail_misaligned(location->file, location->line);
}

inline float flushed(float x) { return fabsf(x) < 0x1p-126F ? x * 0 : x; }

}  // namespace ferrule::emulated

namespace ferrule::device {

constexpr int warp_size = 32;

inline u32 thread_index() { return emulated::running->thread; }
inline u32 block_index(int axis = 0) { return emulated::running->index[axis]; }
inline u32 block_count(int axis = 0) { return emulated::running->count[axis]; }
inline char* shared_memory() { return emulated::running->shared; }

inline void sync_threads() { emulated::running->sync(emulated::Scope::Block); }
inline void sync_warp() { emulated::running->exchange(emulated::WarpOperation::Sync, {}); }

inline bool warp_any(bool x) {
  const emulated::Exchange<u8> votes(emulated::WarpOperation::Vote, x);
  for (int lane = 0; lane < warp_size; ++lane) {
    if (votes[lane] == 1) return true;
  }
  return false;
}

inline u32 shuffle_word(u32 x, int lane) {
  return emulated::Exchange<u32>(emulated::WarpOperation::Shuffle, x)[lane];
}
inline u32 shuffle_word_xor(u32 x, int mask) { return shuffle_word(x, thread_index() ^ mask); }

inline void load_if(bool condition, const void* from, Vec<u32, 4>& x) {
  x = condition ? *static_cast<const Vec<u32, 4>*>(from) : Vec<u32, 4>();
}
template <class T>
void store_if(bool condition, void* to, T x) {
  if (condition) *static_cast<T*>(to) = x;
}

inline void prefetch_line(const void*) {}
inline u32 masked_or(u32 x, u32 mask, u32 bits) { return (x & mask) | bits; }

inline i32 atomic_exchange(i32* address, i32 value) {
  return __atomic_exchange_n(address, value, __ATOMIC_RELAXED);
}
inline i32 atomic_add(i32* address, i32 value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}
inline void thread_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

inline void wait_for_previous_kernel() { emulated::running->has_waited_for_previous_kernel = true; }
inline void allow_next_kernel() {}
inline void see_earlier_writes() {}

inline void meet_cluster() { emulated::running->sync(emulated::Scope::Cluster); }
inline void finish_remote_reads() { meet_cluster(); }
template <class T>
const T* in_other_block(const T* place, int rank) {
  const auto offset = unsigned(reinterpret_cast<const char*>(place) - shared_memory());
  return reinterpret_cast<const T*>(emulated::running->shared_of(rank, offset, sizeof(T)));
}

inline f32 fast_exp2(f32 x) { return emulated::flushed(exp2f(x)); }
inline f32 fast_log2(f32 x) { return log2f(emulated::flushed(x)); }
inline f32 fast_sqrt(f32 x) { return sqrtf(emulated::flushed(x)); }
inline f32 fast_rsqrt(f32 x) { return rsqrtf(emulated::flushed(x)); }
inline f32 fast_reciprocal(f32 x) { return emulated::flushed(1 / emulated::flushed(x)); }
inline f32 fast_tanh(f32 x) { return tanhf(x); }

inline f32 decode(f16 x) {
  const u32 sign = u32(x.bits & 0x8000) << 16, magnitude = u32(x.bits & 0x7fff) << 13;
  if (magnitude >= 0x7c00 << 13) return from_bits<f32>(sign | magnitude | 0x7f800000);
  // The product moves the exponent's bias from 15 to 127, and normalises subnormals.
  return from_bits<f32>(sign | magnitude) * 0x1p112F;
}
inline f32 decode(bf16 x) { return from_bits<f32>(u32(x.bits) << 16); }

inline void encode(f32 x, f16& result) {
  const u32 bits = bit_cast<u32>(fabsf(x)), sign = bit_cast<u32>(x) >> 16 & 0x8000;
  if (x != x) {
    result.bits = 0x7fff;
  } else if (fabsf(x) >= 65520) {
    result.bits = sign | 0x7c00;
  } else if (fabsf(x) < 0x1p-14F) {
    result.bits = sign | u32(nearbyintf(fabsf(x) * 0x1p24F));
  } else {
    result.bits = sign | (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  }
}
inline void encode(f32 x, bf16& result) {
  const u32 bits = bit_cast<u32>(x);
  result.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

namespace instruction {

inline f32 min(f32 a, f32 b) { return a < b || a != a ? a : b; }
inline f32 max(f32 a, f32 b) { return a > b || a != a ? a : b; }

#define FERRULE_UNARY(name, expression) \
  template <class T>                    \
  Vec<T, 2> name(Vec<T, 2> pair) {      \
    for (T & lane : pair.lanes) {       \
      const f32 x = decode(lane);       \
      encode(expression, lane);         \
    }                                   \
    return pair;                        \
  }
#define FERRULE_BINARY(name, expression)                   \
  template <class T>                                       \
  Vec<T, 2> name(Vec<T, 2> left, Vec<T, 2> right) {        \
    for (int i = 0; i < 2; ++i) {                          \
      const f32 x = decode(left[i]), y = decode(right[i]); \
      encode(expression, left[i]);                         \
    }                                                      \
    return left;                                           \
  }
FERRULE_UNARY(ceil, ceilf(x))
FERRULE_UNARY(floor, floorf(x))
FERRULE_UNARY(nearbyint, nearbyintf(x))
FERRULE_UNARY(exp2, exp2f(x))
FERRULE_UNARY(neg, -x)
FERRULE_UNARY(abs, fabsf(x))
FERRULE_BINARY(min, min(x, y))
FERRULE_BINARY(max, max(x, y))
FERRULE_BINARY(add, (x + y))
FERRULE_BINARY(sub, (x - y))
FERRULE_BINARY(mul, (x * y))
#undef FERRULE_BINARY
#undef FERRULE_UNARY

inline Vec<bool, 2> equal(f16x2 a, f16x2 b) {
  return {decode(a[0]) == decode(b[0]), decode(a[1]) == decode(b[1])};
}

}  // namespace instruction
}  // namespace ferrule::device
