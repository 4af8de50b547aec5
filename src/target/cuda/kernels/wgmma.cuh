// Hopper's asynchronous matrix instruction, which four consecutive warps issue together. Each name has a host
// twin in emulated/wgmma.cuh.
//
// Operands lie in shared memory as the copy engine leaves them: rows of 128 bytes, whose 16-byte pieces are
// `swizzled`. One instruction sums over 32 bytes: 32 of u8, i8 or e4m3, 16 of f16 or bf16, or 8 of f32 cut
// to TF32. Beside either integer type, b is i8.
//
//   multiply(d, a, b, adds)             d[64, N] (+)= a[64, k] b[N, k]^T
//   multiply_registers(d, a, b, adds)   the same with `a` as a fragment of tensor_core.cuh's mma
//   multiply_transposed(d, a, b, adds)  that, for 16 bits, with b as [k, N]: rows of 64 elements, and the
//                                       next 64 columns `b.next_columns` further on
//
// Warp w holds rows 16 w to 16 w + 15. In its lane 4 g + t, d[4 j + 2 h + e] is row g + 8 h, column 8 j + 2 t
// + e.
#pragma once

#include "hopper.cuh"

namespace ferrule::device {

namespace detail {
template <class T>
struct SumOf {
  using Type = f32;
};
template <Integer T>
struct SumOf<T> {
  using Type = i32;
};
}  // namespace detail

/// What products of T are summed in.
template <class T>
using SumOf = typename detail::SumOf<T>::Type;

/// The low word of a matrix descriptor. The high word is always the same.
struct Matrix {
  u32 bits;

  static FERRULE_DEVICE Matrix at(Shared start, u32 next_columns = 16) {
    return {(start & 0x3ffff) >> 4 | next_columns >> 4 << 16};
  }
  FERRULE_DEVICE Matrix operator+(u32 bytes) const { return {bits + (bytes >> 4)}; }
};

}  // namespace ferrule::device

#ifdef FERRULE_EMULATED
#include "emulated/wgmma.cuh"
#else

namespace ferrule::device {

/// Comes between any other use of registers and the products that use them.
FERRULE_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
FERRULE_DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
/// Waits for all but this warp's N latest groups.
template <int N>
FERRULE_DEVICE void wait_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(N) : "memory");
}

/// Keeps the compiler from moving a use of these sums across a wait.
template <int N>
FERRULE_DEVICE void pin(f32 (&sums)[N]) {
  FERRULE_UNROLL
  for (int i = 0; i < N; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}
template <int N>
FERRULE_DEVICE void pin(i32 (&sums)[N]) {
  FERRULE_UNROLL
  for (int i = 0; i < N; ++i) asm volatile("" : "+r"(sums[i])::"memory");
}

template <class T, int N>
struct Wgmma;

// clang-format off
#define FERRULE_EIGHT(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3]), \
                            c(d[i + 4]), c(d[i + 5]), c(d[i + 6]), c(d[i + 7])
#define FERRULE_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define FERRULE_NAMES_32 FERRULE_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define FERRULE_NAMES_48 FERRULE_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define FERRULE_NAMES_64 FERRULE_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define FERRULE_NAMES_80 FERRULE_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define FERRULE_NAMES_96 FERRULE_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define FERRULE_NAMES_112 FERRULE_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define FERRULE_NAMES_128 FERRULE_NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define FERRULE_NAMES_144 FERRULE_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define FERRULE_NAMES_160 FERRULE_NAMES_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define FERRULE_NAMES_176 FERRULE_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define FERRULE_NAMES_192 FERRULE_NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define FERRULE_NAMES_208 FERRULE_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define FERRULE_NAMES_224 FERRULE_NAMES_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define FERRULE_NAMES_240 FERRULE_NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define FERRULE_NAMES_256 FERRULE_NAMES_240 ", %120, %121, %122, %123, %124, %125, %126, %127"
#define FERRULE_SUMS_16(c) FERRULE_EIGHT(c, 0)
#define FERRULE_SUMS_32(c) FERRULE_SUMS_16(c), FERRULE_EIGHT(c, 8)
#define FERRULE_SUMS_48(c) FERRULE_SUMS_32(c), FERRULE_EIGHT(c, 16)
#define FERRULE_SUMS_64(c) FERRULE_SUMS_48(c), FERRULE_EIGHT(c, 24)
#define FERRULE_SUMS_80(c) FERRULE_SUMS_64(c), FERRULE_EIGHT(c, 32)
#define FERRULE_SUMS_96(c) FERRULE_SUMS_80(c), FERRULE_EIGHT(c, 40)
#define FERRULE_SUMS_112(c) FERRULE_SUMS_96(c), FERRULE_EIGHT(c, 48)
#define FERRULE_SUMS_128(c) FERRULE_SUMS_112(c), FERRULE_EIGHT(c, 56)
#define FERRULE_SUMS_144(c) FERRULE_SUMS_128(c), FERRULE_EIGHT(c, 64)
#define FERRULE_SUMS_160(c) FERRULE_SUMS_144(c), FERRULE_EIGHT(c, 72)
#define FERRULE_SUMS_176(c) FERRULE_SUMS_160(c), FERRULE_EIGHT(c, 80)
#define FERRULE_SUMS_192(c) FERRULE_SUMS_176(c), FERRULE_EIGHT(c, 88)
#define FERRULE_SUMS_208(c) FERRULE_SUMS_192(c), FERRULE_EIGHT(c, 96)
#define FERRULE_SUMS_224(c) FERRULE_SUMS_208(c), FERRULE_EIGHT(c, 104)
#define FERRULE_SUMS_240(c) FERRULE_SUMS_224(c), FERRULE_EIGHT(c, 112)
#define FERRULE_SUMS_256(c) FERRULE_SUMS_240(c), FERRULE_EIGHT(c, 120)

// Eight rows are 1024 bytes apart, and swizzled over 128.
#define FERRULE_DESCRIBE(name, low) ".reg .b64 " name "; mov.b64 " name ", {" low ", 0x40000040}; "
#define FERRULE_ISSUE(T0, types, c, flags, N, setup, a, b, adds, ...)                                       \
  if constexpr (Same<T, T0>)                                                                                \
    asm volatile("{ " setup FERRULE_DESCRIBE("b", b) ".reg .pred p; setp.ne.b32 p, " adds ", 0; "           \
                 "wgmma.mma_async.sync.aligned.m64n" #N types " {" FERRULE_NAMES_##N "}, " a ", b, p"       \
                 flags "; }" : FERRULE_SUMS_##N(c) : __VA_ARGS__)
#define FERRULE_BY_TYPE(transposes, ...)                                                                    \
  FERRULE_ISSUE(f16, "k16.f32.f16.f16", "+f", ", 1, 1" transposes, __VA_ARGS__);                            \
  FERRULE_ISSUE(bf16, "k16.f32.bf16.bf16", "+f", ", 1, 1" transposes, __VA_ARGS__);                         \
  FERRULE_ISSUE(f32, "k8.f32.tf32.tf32", "+f", ", 1, 1", __VA_ARGS__);                                      \
  FERRULE_ISSUE(f8e4m3fn, "k32.f32.e4m3.e4m3", "+f", ", 1, 1", __VA_ARGS__);                                \
  FERRULE_ISSUE(u8, "k32.s32.u8.s8", "+r", "", __VA_ARGS__);                                                \
  FERRULE_ISSUE(i8, "k32.s32.s8.s8", "+r", "", __VA_ARGS__)
#define FERRULE_WGMMA(N, in0, in1, in2, in3, in4, in5)                                                      \
  template <class T>                                                                                        \
  struct Wgmma<T, N> {                                                                                      \
    using Sums = SumOf<T>[N / 2];                                                                           \
    static FERRULE_DEVICE void multiply(Sums& d, Matrix a, Matrix b, bool adds) {                           \
      FERRULE_BY_TYPE(", 0, 0", N, FERRULE_DESCRIBE("a", in0), "a", in1, in2,                               \
                      "r"(a.bits), "r"(b.bits), "r"(int(adds)));                                            \
    }                                                                                                       \
    static FERRULE_DEVICE void multiply_registers(Sums& d, Vec<u32, 4> a, Matrix b, bool adds) {            \
      FERRULE_BY_TYPE(", 0", N, "", "{" in0 ", " in1 ", " in2 ", " in3 "}", in4, in5,                       \
                      "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.bits), "r"(int(adds)));             \
    }                                                                                                       \
    static FERRULE_DEVICE void multiply_transposed(Sums& d, Vec<u32, 4> a, Matrix b, bool adds) {           \
      FERRULE_BY_TYPE(", 1", N, "", "{" in0 ", " in1 ", " in2 ", " in3 "}", in4, in5,                       \
                      "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.bits), "r"(int(adds)));             \
    }                                                                                                       \
  };
FERRULE_WGMMA(16, "%8", "%9", "%10", "%11", "%12", "%13")
FERRULE_WGMMA(32, "%16", "%17", "%18", "%19", "%20", "%21")
FERRULE_WGMMA(48, "%24", "%25", "%26", "%27", "%28", "%29")
FERRULE_WGMMA(64, "%32", "%33", "%34", "%35", "%36", "%37")
FERRULE_WGMMA(96, "%48", "%49", "%50", "%51", "%52", "%53")
FERRULE_WGMMA(128, "%64", "%65", "%66", "%67", "%68", "%69")
FERRULE_WGMMA(160, "%80", "%81", "%82", "%83", "%84", "%85")
FERRULE_WGMMA(192, "%96", "%97", "%98", "%99", "%100", "%101")
FERRULE_WGMMA(256, "%128", "%129", "%130", "%131", "%132", "%133")
// clang-format on

}  // namespace ferrule::device

#endif
