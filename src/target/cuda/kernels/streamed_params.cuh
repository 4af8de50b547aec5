// What streamed.cuh is told. The host compiles this file too.
#pragma once

#include "gemm_params.cuh"

namespace ferrule::device {

/// Weights lie in tiles of 16 columns, and a tile is one run of chunks along the depth. A chunk has
///
///   values   [vector][lane][16 bytes]. Lane 4 g + t has columns g and g + 8, at depths 4 t to 4 t + 3
///            of each 16
///   scales   [g][group][column g, column g + 8]
///   zeros    the same
///
/// A lane's values come in pairs of neighbouring depths, in the order in which `mma` takes them. A word has
/// the first of each of its pairs in its low half and the second in its high half, so one mask picks a pair.
struct StreamedWeights {
  static constexpr int tile_columns = 16;

  /// 4 or 8 for codes, and 16 or 32 for floats, which have no scales.
  int bits;
  int group = 64, scale_bytes = 0, zero_bytes = 0;

  constexpr int chunk() const { return group < 64 ? 64 : group; }
  constexpr int groups() const { return chunk() / group; }
  constexpr int scales_start() const { return tile_columns * chunk() * bits / 8; }
  constexpr int zeros_start() const { return scales_start() + tile_columns * groups() * scale_bytes; }
  constexpr int chunk_bytes() const { return zeros_start() + tile_columns * groups() * zero_bytes; }
};

/// All that is compiled in. Sizes are not.
struct StreamedShape {
  static constexpr int warps = 8;

  StreamedWeights weights;
  /// Of the left operand: the width of an element, and whether its rows are whole, aligned vectors.
  int element_bytes;
  bool is_aligned;
  /// 2 where the halves of the columns make one result. A tile then has 8 of each.
  int parts;
  int rows;
  /// How many warps share a tile's sum.
  int split;
  int stages;

  constexpr int tiles() const { return warps / split; }
  /// A warp's chunks in a round: enough to be worth a barrier.
  constexpr int turns() const { return weights.chunk_bytes() < 1024 ? 2 : 1; }
  constexpr int round_chunks() const { return split * turns(); }
  constexpr int round_depth() const { return round_chunks() * weights.chunk(); }
  /// The padding spreads the rows that a warp reads together over all banks.
  constexpr int row_bytes() const { return round_depth() * element_bytes + 32; }
  constexpr int warp_bytes() const { return turns() * weights.chunk_bytes(); }
  constexpr int stage_bytes() const { return warps * warp_bytes() + rows * row_bytes(); }
  constexpr int shared_bytes() const {
    const int sums = warps * rows * StreamedWeights::tile_columns * 4;
    return sums > stages * stage_bytes() ? sums : stages * stage_bytes();
  }
};

struct StreamedParams {
  const void* x;
  const char* weights;
  void* out;
  long long x_pitch, out_pitch;
  /// The columns are those of the result.
  int rows, depth, columns, tiles, chunks;
  Divisor row_blocks;
  int overlap;
  GemmOperand operands[GemmParams::most_operands];
};

}  // namespace ferrule::device
