// The vector kernels, compiled once for each instruction set. Nothing else in the target names one.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ops/scalar.hpp"

namespace ferrule::cpu {

/// An operand of a kernel: an array, or one element that stands for every lane.
struct Lanes {
  const void* data = nullptr;
  bool uniform = false;
};

/// `out[i] = f(args[0][i], ...)`. `out` may be one of the operands.
using MapKernel = void (*)(const Lanes* args, void* out, int64_t count);
/// Combines `count` lanes, at least one, into one element.
using FoldKernel = void (*)(Lanes x, void* out, int64_t count);
using ConvertKernel = void (*)(const void* from, void* to, int64_t count);

/// `c[rows, width] (+)= a[rows, depth] b[depth, width]`, where `b` is dense and `width` is a multiple of
/// `Simd::lanes` up to `Simd::panel_width`.
struct PanelProduct {
  const float* a;
  int64_t a_stride;
  const float* b;
  float* c;
  int64_t c_stride;
  int64_t rows, depth, width;
  bool accumulate = false;
  /// Memory to bring into the cache meanwhile, a little with each step. It need not exist.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};

struct Simd {
  std::string_view name;
  /// Floats in a vector.
  int64_t lanes;
  int64_t panel_width;

  /// For f32, in which a bool is 0 or 1. These two and `conversion` give null where there is no vector form.
  MapKernel (*map)(Fn fn);
  FoldKernel (*fold)(ReduceKind kind);
  ConvertKernel (*conversion)(DType from, DType to);

  void (*multiply)(const PanelProduct& product);
  /// Replaces `x` by `exp(s - max(s))`, where `s = scale * x + bias`, and returns the sum. It is 0 when every
  /// `s` is minus infinity.
  float (*exponentiate_scores)(float* x, float scale, Lanes bias, int64_t count);
};

inline constexpr int64_t max_panel_width = 64;

/// Those that this processor runs, best first. The last runs anywhere.
std::span<const Simd> supported_simd();

}  // namespace ferrule::cpu
