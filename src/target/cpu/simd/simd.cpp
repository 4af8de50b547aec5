// Highway includes this file once for each instruction set. Only its headers are used, so programs need no
// libhwy.
#include "target/cpu/simd/simd.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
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
#define FERRULE_EACH(i, count) HWY_UNROLL(12) for (int i = 0; i < (count); ++i)

// The others build on these two.
#include "target/cpu/simd/math-inl.hpp"
#include "target/cpu/simd/multiply-inl.hpp"

#include "target/cpu/simd/chain-inl.hpp"
#include "target/cpu/simd/convert-inl.hpp"
#include "target/cpu/simd/depthwise-inl.hpp"
#include "target/cpu/simd/paired_steps-inl.hpp"
#include "target/cpu/simd/pairs-inl.hpp"
#include "target/cpu/simd/pointwise-inl.hpp"
#include "target/cpu/simd/single_query-inl.hpp"
#include "target/cpu/simd/winograd-inl.hpp"

namespace ferrule::cpu::HWY_NAMESPACE {

constexpr Simd kernels(std::string_view name) {
  return {.name = name,
          .lanes = lanes,
          .panel_width = panel_vectors * lanes,
          .map = vector_map,
          .fold = vector_fold,
          .conversion = vector_conversion,
          .add_to_f64 = add_to_f64,
          .multiply = multiply_panel,
          .sum_line = sum_line,
          .run_chain = run_chain,
          .exponentiate_scores = exponentiate_scores,
          .softmax = softmax,
          .dot_rows = dot_rows,
          .add_rows = add_rows,
          .winograd_forms = winograd_forms,
          .multiply_points = multiply_points,
          .pairing = pairing};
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
    // AMD's from Zen 3 on.
    const bool has_free_adders =
        __builtin_cpu_is("amd") && !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
    for (Simd& simd : found) simd.gains_by_pairs = has_free_adders && simd.pairing != nullptr;
    return found;
  }();
  return supported;
}

}  // namespace ferrule::cpu
#endif
