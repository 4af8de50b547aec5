// Highway includes this file once for each instruction set. Only its headers are used, so programs need no
// libhwy.
#include "target/cpu/simd/simd.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL)
// Its assertions call into libhwy.
#define HWY_IS_DEBUG_BUILD 0
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "target/cpu/simd/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// A short loop that must unroll, so that the arrays it indexes live in registers.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name being declared.
#define FERRULE_EACH(i, count) HWY_UNROLL(6) for (int i = 0; i < (count); ++i)

// The others build on this one.
#include "target/cpu/simd/math-inl.hpp"

#include "target/cpu/simd/convert-inl.hpp"
#include "target/cpu/simd/multiply-inl.hpp"
#include "target/cpu/simd/pointwise-inl.hpp"
#include "target/cpu/simd/winograd-inl.hpp"

namespace ferrule::cpu::HWY_NAMESPACE {

constexpr Simd kernels(std::string_view name) {
  return {
      name,       lanes,          panel_vectors * lanes, vector_map,     vector_fold,    vector_conversion,
      add_to_f64, multiply_panel, exponentiate_scores,   winograd_input, winograd_output};
}

}  // namespace ferrule::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace ferrule::cpu {

std::span<const Simd> supported_simd() {
  static const std::vector<Simd> supported = [] {
    std::vector<Simd> found;
#if HWY_TARGETS & HWY_AVX3
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw")) {
      found.push_back(N_AVX3::kernels("AVX-512"));
    }
#endif
#if HWY_TARGETS & HWY_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
      found.push_back(N_AVX2::kernels("AVX2"));
    }
#endif
    found.push_back(HWY_STATIC_DISPATCH(kernels)("baseline"));
    return found;
  }();
  return supported;
}

}  // namespace ferrule::cpu
#endif
