// What group_norm.cuh is told. The host compiles this file too.
#pragma once

#include "gemm_params.cuh"

namespace ferrule::device {

/// All but the number of images is compiled in.
struct GroupNormShape {
  static constexpr int threads = 256;

  int pixels, channels, members;
  /// The channels in 16 bytes, and how many such vectors of each pixel a slab has.
  int lanes, vectors;
  /// The blocks that share a slab's pixels.
  int blocks;

  constexpr int slab_channels() const { return lanes * vectors; }
  constexpr int slabs() const { return channels / slab_channels(); }
  constexpr int groups() const { return slab_channels() / members; }
  constexpr int pixels_at_once() const { return threads / vectors; }
  constexpr int steps() const { return (pixels - 1) / (pixels_at_once() * blocks) + 1; }

  /// Shared memory has a sum for each lane of each thread, three for each group, then the pixels.
  constexpr int pixels_start() const { return 4 * lanes * threads + 16 * groups(); }
  constexpr int shared_bytes() const { return pixels_start() + 16 * threads * steps(); }
};

struct GroupNormParams {
  const void* x;
  void* out;
  /// In elements.
  long long image_pitch, pixel_pitch, out_pitch;
  float epsilon;
  int overlap;
  GemmOperand operands[GemmParams::most_operands];
};

}  // namespace ferrule::device
