// Asynchronous copies to shared memory, and the warp-wide matrix instructions of sm_80. Each has a host twin
// in emulated/tensor_core.cuh. Below, a lane is 4 g + t.
#pragma once

#include "prelude.cuh"

#ifdef FERRULE_EMULATED
#include "emulated/tensor_core.cuh"
#else

namespace ferrule::device {

FERRULE_DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

/// Starts copying 16 aligned bytes. When not `valid`, it writes zeros and reads nothing.
FERRULE_DEVICE void copy_async_16(void* shared, const void* global, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
               "l"(__cvta_generic_to_global(global)), "r"(valid ? 16 : 0)
               : "memory");
}

/// Closes a group of this thread's copies.
FERRULE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all but this thread's N latest groups. Other threads need a barrier as well.
template <int N>
FERRULE_DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(N) : "memory");
}

/// Loads four 8 x 8 matrices of 16-bit elements from shared memory. Lane 8 m + r gives the address of row r
/// of matrix m. Word m of the result holds columns 2 t and 2 t + 1 of row g of matrix m, or of its transpose.
#define FERRULE_LOAD_MATRICES(name, modifier)                                                   \
  FERRULE_DEVICE Vec<u32, 4> name(const void* row) {                                            \
    Vec<u32, 4> words;                                                                          \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])               \
                 : "r"(shared_address(row))                                                     \
                 : "memory");                                                                   \
    return words;                                                                               \
  }
FERRULE_LOAD_MATRICES(load_matrices, "")
FERRULE_LOAD_MATRICES(load_matrices_transposed, ".trans")
#undef FERRULE_LOAD_MATRICES

/// acc[16, 8] += a[16, k] b[k, 8], where k is 8 words: 16 of f16 or bf16, or 8 of f32 cut to TF32.
///   a    words t of row g, t of row g + 8, t + 4 of row g, t + 4 of row g + 8
///   b    words t and t + 4 of column g
///   acc  columns 2 t and 2 t + 1 of row g, then of row g + 8
template <class T>
FERRULE_DEVICE void mma(Vec<f32, 4>& acc, Vec<u32, 4> a, u32 b0, u32 b1) {
#define FERRULE_MMA(shape, type)                                                      \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])               \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (Same<T, f16>) {
    FERRULE_MMA("m16n8k16", "f16");
  } else if constexpr (Same<T, bf16>) {
    FERRULE_MMA("m16n8k16", "bf16");
  } else {
    static_assert(Same<T, f32>);
    FERRULE_MMA("m16n8k8", "tf32");
  }
#undef FERRULE_MMA
}

/// Rounds to nearest, ties away from zero.
FERRULE_DEVICE u32 to_tf32(f32 x) {
  u32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

}  // namespace ferrule::device

#endif
