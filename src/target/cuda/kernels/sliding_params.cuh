// What sliding.cuh is told. The host compiles this file too.
#pragma once

#include "gemm_params.cuh"

namespace ferrule::device {

/// All that is compiled in. Sizes are not.
struct SlidingShape {
  static constexpr int warps = 4;

  int taps_x, taps_y, stride_x, stride_y;
  /// The results along W that a warp has.
  int width;
  int stages;

  /// The lines of results that are open at once.
  constexpr int open_lines() const { return (taps_y + stride_y - 1) / stride_y; }
  constexpr int pixels() const { return (width - 1) * stride_x + taps_x; }
  /// A stage has the lines of x by which one line of results moves on.
  constexpr int stage_bytes() const { return stride_y * pixels() * row_bytes; }
  constexpr int shared_bytes() const { return warps * stages * stage_bytes(); }
};

struct SlidingParams {
  struct Axis {
    int size, results, pad;
    /// In bytes.
    long long pitch;
  };

  const char *x, *filters;
  void* out;
  long long image_pitch, out_pitch;
  Axis across, down;
  int channels;
  /// A warp's item is a chunk of channels, of a strip along W, of a band of `band_lines` along H, of an
  /// image.
  Divisor chunks, strips, bands;
  int items, band_lines;
  int overlap;
  GemmOperand operands[GemmParams::most_operands];
};

}  // namespace ferrule::device
