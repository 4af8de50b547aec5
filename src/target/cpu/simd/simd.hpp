// The vector kernels, compiled once for each instruction set. Nothing else in the target names one.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "ops/scalar.hpp"

namespace ferrule::cpu {

/// An operand of a kernel: an array, or one element that stands for every lane. The flag rides in the
/// address's lowest bit, since a struct of two fields stalls the processor each time it is stored and copied.
class Lanes {
 public:
  Lanes() = default;
  /// The elements are at least two bytes wide.
  Lanes(const void* data, bool uniform = false)  // NOLINT(google-explicit-constructor)
      : bits_(reinterpret_cast<uintptr_t>(data) | (uniform ? 1 : 0)) {}

  template <class T = void>
  const T* data() const {
    return reinterpret_cast<const T*>(bits_ & ~uintptr_t{1});
  }
  bool uniform() const { return (bits_ & 1) != 0; }

 private:
  uintptr_t bits_ = 0;
};

/// `out[i] = f(a[i], b[i], c[i])`, or of fewer operands. `out` may be one of them.
using MapKernel = void (*)(Lanes a, Lanes b, Lanes c, void* out, int64_t count);
/// Combines `count` lanes, at least one, into one element.
using FoldKernel = void (*)(Lanes x, void* out, int64_t count);
using ConvertKernel = void (*)(const void* from, void* to, int64_t count);

/// Adjacent elements of a row, counted from the row's start.
struct Run {
  int64_t offset, length;
};

/// A matrix whose rows are `stride` apart. With a stride of 0 it is a bias.
struct Addend {
  const float* data;
  int64_t stride;
};

/// `c = clamp(a b + addends...)`, which keeps NaNs. Row `i` of `a` is made of the `runs` after `a + rows[i]`,
/// which describes a convolution's patches as well as a matrix. `b` has up to `Simd::panel_width` columns,
/// and each of its rows is padded to whole vectors. An addend may be `c` itself.
struct PanelProduct {
  const float* a;
  std::span<const int64_t> rows;
  std::span<const Run> runs;
  const float* b;
  int64_t columns;
  float* c;
  int64_t c_stride;
  /// Each column of `b` meets a channel of its own: a run is one tap, and column `j` reads `j` elements past
  /// it.
  bool depthwise = false;
  std::span<const Addend> addends = {};
  float least = -std::numeric_limits<float>::infinity(), most = std::numeric_limits<float>::infinity();
  /// Memory to bring into the cache meanwhile, a little with each step. It need not exist.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};

/// Winograd's points are 0, infinity and these with either sign. They round several times less than 1 and 2
/// do.
inline constexpr float winograd_a = 0.625F, winograd_b = 1.5F;

struct Simd {
  std::string_view name;
  /// Floats in a vector.
  int64_t lanes;
  int64_t panel_width;

  /// For f32, in which a bool is 0 or 1. These two and `conversion` give null where there is no vector form.
  MapKernel (*map)(Fn fn);
  FoldKernel (*fold)(ReduceKind kind);
  ConvertKernel (*conversion)(DType from, DType to);

  /// Adds f32 lanes to f64 totals, which are uniform or else `out` itself.
  MapKernel add_to_f64;

  void (*multiply)(const PanelProduct& product);
  /// Replaces `x` by `exp(s - max(s))`, where `s = scale * x + bias`, and returns the sum. It is 0 when every
  /// `s` is minus infinity.
  float (*exponentiate_scores)(float* x, float scale, Lanes bias, int64_t count);

  /// 6x6 pixels to [36, channels] points, and such points to 4 lines of 4 pixels. Channels fill whole
  /// vectors.
  void (*winograd_input)(const float* const* pixels, int64_t channels, float* points);
  void (*winograd_output)(const float* points, int64_t channels, float* pixels, int64_t line_stride);
};

/// Those that this processor runs, best first. The last runs anywhere.
std::span<const Simd> supported_simd();

}  // namespace ferrule::cpu
