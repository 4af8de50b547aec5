// The vector kernels for products of 8-bit integers, compiled once for each instruction set.
#pragma once

#include "target/cpu/simd/simd.hpp"

namespace ferrule::cpu {

/// One instruction sums this many products for each lane.
inline constexpr int64_t quad = 4;

/// `sums = start + a b`, exactly, with the rows and runs of a PanelProduct. Each run is whole quads. `b` is
/// [quads, columns in whole vectors, 4], and the rows of `sums` are `Simd::panel_width` apart.
struct ByteProduct {
  const uint8_t* a;
  std::span<const int64_t> rows;
  std::span<const Run> runs;
  const int8_t* b;
  int64_t columns;
  const int32_t* start;
  int32_t* sums;
  /// Each run is one quad, of which only the first weight counts. Whole vectors of `a` are read.
  bool depthwise = false;
  /// Memory to bring into the cache meanwhile. It need not exist.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};

struct Bounds {
  float least = -std::numeric_limits<float>::infinity(), most = std::numeric_limits<float>::infinity();
};

/// What becomes of a sum, in this order.
struct Requantization {
  enum class Residual : uint8_t { None, Bytes, Floats };

  // It is multiplied by its column's scale, and its column's bias is added.

  /// It is clamped, rounded to a whole number, and multiplied by `step`.
  bool rounds_twice = false;
  Bounds first = {};
  float step = 1;

  /// `((code ^ flip) - residual_zero) * residual_step` is added, or else a float as it is.
  Residual residual = Residual::None;
  int32_t flip = 0;
  float residual_zero = 0, residual_step = 1;

  Bounds last = {};
  /// It is rounded, `zero` is added, and the lowest byte is stored. Otherwise a float is.
  bool stores_bytes = false;
  int32_t zero = 0;
};

/// A block of a ByteProduct's sums. The scales and biases are whole vectors. `out` may be `sums`.
struct SumsBlock {
  const int32_t* sums;
  int64_t rows, columns;
  const float *scales, *biases;
  const void* residual;
  int64_t residual_stride;
  void* out;
  int64_t out_stride;
};

struct ByteKernels {
  /// Those of the Simd that they go with.
  int64_t lanes;
  bool uses_vnni;
  void (*multiply)(const ByteProduct& product);
  void (*requantize)(const Requantization& steps, const SumsBlock& block);
};

/// Those that this processor runs, best first. All give the same sums.
std::span<const ByteKernels> supported_byte_kernels();

}  // namespace ferrule::cpu
