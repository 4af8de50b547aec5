// What kernels use of the card, for sm_80 and later. Each name has a host twin in emulated/intrinsics.cuh.
#pragma once

#include "types.cuh"

#define FERRULE_KERNEL(name, threads, min_blocks) \
  extern "C" __global__ void __launch_bounds__(threads, min_blocks) name
#define FERRULE_KERNEL_WITH_REGISTERS(name, threads, registers) \
  extern "C" __global__ void __maxnreg__(registers) name
/// Lets a kernel take the address of its parameter without copying it.
#define FERRULE_IN_PLACE __grid_constant__

namespace ferrule::device {

constexpr int warp_size = 32;

FERRULE_DEVICE u32 thread_index() { return threadIdx.x; }
FERRULE_DEVICE u32 block_index(int axis = 0) {
  return axis == 0 ? blockIdx.x : (axis == 1 ? blockIdx.y : blockIdx.z);
}
FERRULE_DEVICE u32 block_count(int axis = 0) {
  return axis == 0 ? gridDim.x : (axis == 1 ? gridDim.y : gridDim.z);
}

/// The block's dynamic shared memory.
FERRULE_DEVICE char* shared_memory() {
  extern __shared__ __align__(1024) char dynamic_shared_memory[];
  return dynamic_shared_memory;
}

FERRULE_DEVICE void sync_threads() { __syncthreads(); }
FERRULE_DEVICE void sync_warp() { __syncwarp(); }
FERRULE_DEVICE bool warp_any(bool x) { return __any_sync(~0U, x); }
FERRULE_DEVICE u32 shuffle_word(u32 x, int lane) { return __shfl_sync(~0U, x, lane); }
FERRULE_DEVICE u32 shuffle_word_xor(u32 x, int mask) { return __shfl_xor_sync(~0U, x, mask); }

// Accesses to global memory under a condition. The compiler would branch around each, and so keep apart work
// that could overlap. A load that is left out gives zeros.

#define FERRULE_IF "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p "
FERRULE_DEVICE void load_if(bool condition, const void* from, Vec<u32, 4>& x) {
  x = {};
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %4, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%5]; }"
               : "+r"(x[0]), "+r"(x[1]), "+r"(x[2]), "+r"(x[3])
               : "r"(int(condition)), "l"(from));
}
FERRULE_DEVICE void store_if(bool condition, void* to, Vec<u32, 4> x) {
  asm volatile(FERRULE_IF "st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(int(condition)), "l"(to),
               "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]));
}
FERRULE_DEVICE void store_if(bool condition, void* to, u64 x) {
  asm volatile(FERRULE_IF "st.global.b64 [%1], %2; }" ::"r"(int(condition)), "l"(to), "l"(x));
}
FERRULE_DEVICE void store_if(bool condition, void* to, u32 x) {
  asm volatile(FERRULE_IF "st.global.b32 [%1], %2; }" ::"r"(int(condition)), "l"(to), "r"(x));
}
FERRULE_DEVICE void store_if(bool condition, void* to, u16 x) {
  asm volatile(FERRULE_IF "st.global.b16 [%1], %2; }" ::"r"(int(condition)), "l"(to), "h"(x));
}
#undef FERRULE_IF

/// Brings a line into the L2 cache. That cache is never stale, so this may come before any wait.
FERRULE_DEVICE void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// `x & mask | bits`. With two constants the compiler would make two instructions of it.
FERRULE_DEVICE u32 masked_or(u32 x, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(x) : "r"(x), "r"(mask), "r"(bits));
  return x;
}

/// Both return the old value.
FERRULE_DEVICE i32 atomic_exchange(i32* address, i32 value) { return atomicExch(address, value); }
FERRULE_DEVICE i32 atomic_add(i32* address, i32 value) { return atomicAdd(address, value); }
FERRULE_DEVICE void thread_fence() { __threadfence(); }

/// Returns once the kernel before this one has finished and its writes are visible.
FERRULE_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The next kernel may start, and run up to its wait, once every block has called this or ended.
FERRULE_DEVICE void allow_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// In place of that wait, for a kernel that started after its inputs were written: drops stale cache lines.
FERRULE_DEVICE void see_earlier_writes() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.acquire.gpu;" ::: "memory");
#endif
}

// From sm_90 on.

/// Waits for all the cluster's threads, and sees what they wrote to their own shared memory.
FERRULE_DEVICE void meet_cluster() {
#if __CUDACC_VER_MAJOR__ >= 13
  // A full fence would wait for global memory too.
  asm volatile(
      "fence.release.sync_restrict::shared::cta.cluster; barrier.cluster.arrive.relaxed; "
      "barrier.cluster.wait;" ::
          : "memory");
#else
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
}
/// Waits until all the cluster's threads have read what they asked of other blocks, which may then overwrite
/// it or end. `meet_cluster` would leave a read under way unless its value has been stored.
FERRULE_DEVICE void finish_remote_reads() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
/// The same place in the shared memory of any block of the cluster.
template <class T>
FERRULE_DEVICE const T* in_other_block(const T* place, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(place) : "r"(rank));
  return place;
}

// One instruction each, good to about 22 bits (fast_tanh to 11). All but fast_tanh flush subnormals to zero.
#define FERRULE_APPROXIMATE(name, instruction)      \
  FERRULE_DEVICE f32 name(f32 x) {                  \
    asm(instruction " %0, %1;" : "=f"(x) : "f"(x)); \
    return x;                                       \
  }
FERRULE_APPROXIMATE(fast_exp2, "ex2.approx.ftz.f32")
FERRULE_APPROXIMATE(fast_log2, "lg2.approx.ftz.f32")
FERRULE_APPROXIMATE(fast_sqrt, "sqrt.approx.ftz.f32")
FERRULE_APPROXIMATE(fast_rsqrt, "rsqrt.approx.ftz.f32")
FERRULE_APPROXIMATE(fast_reciprocal, "rcp.approx.ftz.f32")
FERRULE_APPROXIMATE(fast_tanh, "tanh.approx.f32")
#undef FERRULE_APPROXIMATE

FERRULE_DEVICE f32 decode(f16 x) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}
FERRULE_DEVICE f32 decode(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

// A scalar goes through the packed form too. After the 16-bit form, ptxas 13.0 turns a store of the result's
// low byte into a numeric conversion.
#define FERRULE_ENCODE(T)                                                       \
  FERRULE_DEVICE void encode(Vec<f32, 2> x, Vec<T, 2>& result) {                \
    u32 bits;                                                                   \
    asm("cvt.rn." #T "x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x[1]), "f"(x[0])); \
    result = bit_cast<Vec<T, 2>>(bits);                                         \
  }                                                                             \
  FERRULE_DEVICE void encode(f32 x, T& result) {                                \
    Vec<T, 2> pair;                                                             \
    encode({x, 0}, pair);                                                       \
    result = pair[0];                                                           \
  }
FERRULE_ENCODE(f16)
FERRULE_ENCODE(bf16)
#undef FERRULE_ENCODE

/// Single instructions, most of them on a pair of 16-bit floats. Min and max return NaN for a NaN.
namespace instruction {

FERRULE_DEVICE f32 min(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}
FERRULE_DEVICE f32 max(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}

#define FERRULE_UNARY(name, Pair, text)             \
  FERRULE_DEVICE Pair name(Pair x) {                \
    u32 bits;                                       \
    asm(text : "=r"(bits) : "r"(bit_cast<u32>(x))); \
    return bit_cast<Pair>(bits);                    \
  }
#define FERRULE_BINARY(name, Pair, text)                                   \
  FERRULE_DEVICE Pair name(Pair a, Pair b) {                               \
    u32 bits;                                                              \
    asm(text : "=r"(bits) : "r"(bit_cast<u32>(a)), "r"(bit_cast<u32>(b))); \
    return bit_cast<Pair>(bits);                                           \
  }
// Rounding to a whole number has no packed form.
#define FERRULE_ROUND(name, mode)                                                            \
  FERRULE_UNARY(name, f16x2,                                                                 \
                "{ .reg .b16 l, h; mov.b32 {l, h}, %1; cvt." mode ".f16.f16 l, l; cvt." mode \
                ".f16.f16 h, h; mov.b32 %0, {l, h}; }")

FERRULE_ROUND(ceil, "rpi")
FERRULE_ROUND(floor, "rmi")
FERRULE_ROUND(nearbyint, "rni")
FERRULE_UNARY(exp2, f16x2, "ex2.approx.f16x2 %0, %1;")
FERRULE_UNARY(neg, f16x2, "neg.f16x2 %0, %1;")
FERRULE_UNARY(abs, f16x2, "abs.f16x2 %0, %1;")
FERRULE_BINARY(min, f16x2, "min.NaN.f16x2 %0, %1, %2;")
FERRULE_BINARY(max, f16x2, "max.NaN.f16x2 %0, %1, %2;")
FERRULE_BINARY(add, f16x2, "add.rn.f16x2 %0, %1, %2;")
FERRULE_BINARY(sub, f16x2, "sub.rn.f16x2 %0, %1, %2;")
FERRULE_BINARY(mul, f16x2, "mul.rn.f16x2 %0, %1, %2;")
FERRULE_UNARY(neg, bf16x2, "neg.bf16x2 %0, %1;")
FERRULE_UNARY(abs, bf16x2, "abs.bf16x2 %0, %1;")
FERRULE_BINARY(min, bf16x2, "min.NaN.bf16x2 %0, %1, %2;")
FERRULE_BINARY(max, bf16x2, "max.NaN.bf16x2 %0, %1, %2;")
// sm_80 has only the fused form for bf16: a * 1 + b, b * -1 + a, and a * b + -0.
FERRULE_BINARY(add, bf16x2, "{ .reg .b32 c; mov.b32 c, 0x3f803f80; fma.rn.bf16x2 %0, %1, c, %2; }")
FERRULE_BINARY(sub, bf16x2, "{ .reg .b32 c; mov.b32 c, 0xbf80bf80; fma.rn.bf16x2 %0, %2, c, %1; }")
FERRULE_BINARY(mul, bf16x2, "{ .reg .b32 c; mov.b32 c, 0x80008000; fma.rn.bf16x2 %0, %1, %2, c; }")
#undef FERRULE_ROUND
#undef FERRULE_BINARY
#undef FERRULE_UNARY

FERRULE_DEVICE Vec<bool, 2> equal(f16x2 a, f16x2 b) {
  u32 mask;
  asm("set.eq.u32.f16x2 %0, %1, %2;" : "=r"(mask) : "r"(bit_cast<u32>(a)), "r"(bit_cast<u32>(b)));
  return {(mask & 0xffff) != 0, (mask >> 16) != 0};
}

}  // namespace instruction
}  // namespace ferrule::device
