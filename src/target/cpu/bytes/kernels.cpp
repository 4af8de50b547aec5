// Highway includes this file once for each instruction set, as it does simd/simd.cpp.
#include "target/cpu/bytes/kernels.hpp"

#include <cpuid.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL)
#define HWY_IS_DEBUG_BUILD 0
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "target/cpu/bytes/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name being declared.
#define FERRULE_EACH(i, count) HWY_UNROLL(12) for (int i = 0; i < (count); ++i)

#include "target/cpu/bytes/multiply-inl.hpp"

#include "target/cpu/bytes/requantize-inl.hpp"

#if HWY_ONCE
namespace ferrule::cpu {
namespace {

[[maybe_unused]] bool has_avx_vnni() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & 1U << 4) != 0;
}

}  // namespace

std::span<const ByteKernels> supported_byte_kernels() {
  static const std::vector<ByteKernels> supported = [] {
    std::vector<ByteKernels> found;
#if HWY_TARGETS & HWY_AVX3
    if (supported_simd().front().lanes >= N_AVX3::bytes::lanes) {
      if (__builtin_cpu_supports("avx512vnni")) found.push_back(N_AVX3::bytes::kernels<true>);
      found.push_back(N_AVX3::bytes::kernels<false>);
    }
#endif
#if HWY_TARGETS & HWY_AVX2
    if (supported_simd().front().lanes >= N_AVX2::bytes::lanes) {
      if (has_avx_vnni()) found.push_back(N_AVX2::bytes::kernels<true>);
      found.push_back(N_AVX2::bytes::kernels<false>);
    }
#endif
    found.push_back(HWY_STATIC_DISPATCH(bytes)::kernels<false>);
    return found;
  }();
  return supported;
}

}  // namespace ferrule::cpu
#endif
