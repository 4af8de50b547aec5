// The vector kernels, compiled once for each instruction set. Nothing else in the target names one.
#pragma once

#include <array>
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

/// How a kernel that holds rows of sums in registers ends: `c = clamp(sums + addends...)`, which keeps NaNs.
/// An addend may be `c` itself.
struct Finish {
  float* c = nullptr;
  int64_t c_stride = 0;
  std::span<const Addend> addends = {};
  float least = -std::numeric_limits<float>::infinity(), most = std::numeric_limits<float>::infinity();
};

/// The sums `a b`. Row `i` of `a` is made of the `runs` after `a + rows[i]`, which describes a convolution's
/// patches as well as a matrix. `b` has up to `Simd::panel_width` columns, and each of its rows is padded to
/// whole vectors.
struct PanelProduct {
  const float* a;
  std::span<const int64_t> rows;
  std::span<const Run> runs;
  const float* b;
  int64_t columns;
  /// Each column of `b` meets a channel of its own: a run is one tap, and column `j` reads `j` elements past
  /// it.
  bool depthwise = false;
  /// Each run is one element, which a quicker loop relies on.
  bool has_single_runs = false;
  /// Memory to bring into the cache meanwhile, a little with each step. It need not exist.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};

/// What a balanced row was divided by, and the sum of the products of its pairs, for each place in a period.
struct RowTerms {
  float scale;
  std::array<float, 2> pairs;
};

/// The sums of balanced rows and a piece of a balanced panel. Its depth is a `Pairing::depth_multiple`.
struct PairedProduct {
  const float* a;
  int64_t a_stride, rows;
  const RowTerms* row_terms;
  const float* b;
  int64_t depth, columns;
  /// The pairs' sums are for the whole depth, and so are null after the first piece.
  const float *column_scales, *column_pairs;
};

/// Products with fewer multiplications, as pairs-inl.hpp describes them.
struct Pairing {
  static constexpr int64_t row_multiple = 48, most_woven_rows = 5;

  /// A column has one pair in each period of the depth. If two would fit, its vectors take them in turn.
  int64_t period, depth_multiple;
  /// So many balanced rows take turns in memory, a vector each.
  int64_t woven_rows;
  /// Beside the plain kernel's: the depth of a piece, and the time.
  int64_t relative_depth;
  double relative_time;
  /// For that many rows, `to = from * factors / scale`, with zeros up to at most the next `row_multiple`.
  /// `to` starts a cache line.
  void (*balance_rows)(const float* const* from, const float* factors, float* to, int64_t depth,
                       RowTerms* terms);
  void (*multiply)(const PairedProduct& product, const Finish& finish);
};

/// The results `first` to `end` of a line, at all of which the same taps fall within the image.
struct Stretch {
  int64_t first, end, first_tap, taps;
};

/// The depthwise sums of pixels `first` to `end` of one line.
struct LineSums {
  /// `x + origin` is where the first tap of the line's first pixel would lie, in the first of the lines read.
  const float* x;
  int64_t origin, pixel_stride, tap_stride, line_stride;
  /// [strips of channels, `all_taps`, `Simd::panel_width`], from the first of the lines read on.
  const float* weights;
  int64_t all_taps, lines, taps;
  /// The window has 3, 5 or 7 adjacent taps and a stride of 1 or 2, and its middle never leaves the image.
  bool slides;
  /// Where the image lies in the padded line, in pixels.
  Run image;
  std::span<const Stretch> stretches;
  int64_t first, end, channels;
};

/// What a chain reads: a matrix, one element for each row, or what an earlier link held.
struct ChainOperand {
  enum class Form : uint8_t { Matrix, Column, Held };
  Form form;
  int held;
  const float* data;
  int64_t stride;
};

/// Works on the chain's running value, with operands given by their numbers.
struct Link {
  static constexpr int most_held = 16;
  /// `Take` replaces the value, and `Hold` keeps it for later. `Call` ignores it, and passes three operands.
  enum class Action : uint8_t { Take, Hold, Add, Sub, Mul, Div, Min, Max, Relu, Silu, Gelu, Call };
  Action action;
  std::array<uint8_t, 3> operands = {};
  MapKernel kernel = nullptr;
};

/// Takes each element of `in` through the links in registers. `out` may be `in`.
struct ChainRun {
  std::span<const Link> links;
  const ChainOperand* operands;
  const float* in;
  int64_t in_stride;
  float* out;
  int64_t out_stride, rows, columns;
};

/// One axis of Winograd's tiles. With one point it is no transform at all.
struct WinogradAxis {
  int points, taps;

  constexpr int results() const { return points - taps + 1; }
};

/// The transforms for one shape of window and tile. Channels lie in the lanes, and `point_stride` floats
/// apart are the points, line by line.
struct Winograd {
  WinogradAxis y, x;
  /// Each vector of the pixels' channels goes `vector_stride` after the one before.
  void (*transform_input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride,
                          int64_t vector_stride);
  /// Only one line of the points, from `count` vectors of filters that each have their taps together.
  void (*transform_weights)(const float* taps, int64_t count, int line, float* points, int64_t point_stride);
  /// To pixels of `width` floats each.
  void (*transform_output)(const float* points, int64_t point_stride, int64_t width, float* pixels,
                           int64_t line_stride);
};

/// `products[tiles, width] (+)= inputs weights`, at one of Winograd's points. The inputs are
/// [vectors of the depth, `vector_stride`], and within that [tiles, lanes]. The weights are [depth, width].
struct PointProduct {
  const float *inputs, *weights;
  float* products;
  int64_t vector_stride, tiles, depth, width;
  bool adds;
  /// As in PanelProduct, but so many bytes with each step.
  const void* upcoming;
  int64_t upcoming_step;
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

  /// Adds f32 lanes to f64 totals, which are uniform or else `out` itself.
  MapKernel add_to_f64;

  void (*multiply)(const PanelProduct& product, const Finish& finish);
  void (*sum_line)(const LineSums& line, const Finish& finish);
  void (*run_chain)(const ChainRun& run);

  /// With `s = scale * x + bias`, raises `most` to the largest `s`, replaces `x` by `exp(s - most)`, and
  /// returns the sum. It is 0 while every `s` is minus infinity.
  float (*exponentiate_scores)(float* x, float scale, Lanes bias, int64_t count, float& most);
  void (*softmax)(const float* x, float* y, int64_t count, bool logarithm);
  /// For `count` dense rows of `width`: the product of each with `x`, and `sums += weights rows`.
  void (*dot_rows)(const float* rows, int64_t count, int64_t width, const float* x, float* products);
  void (*add_rows)(const float* rows, int64_t count, int64_t width, const float* weights, float* sums);

  std::span<const Winograd> winograd_forms;
  void (*multiply_points)(const PointProduct& product);
  /// Null without multiply-adds. It gains only on a processor that has as many adders beside them.
  const Pairing* pairing;
  bool gains_by_pairs = false;
};

/// Those that this processor runs, best first. The last runs anywhere.
std::span<const Simd> supported_simd();

}  // namespace ferrule::cpu
