// What matvec.cuh is told. The host compiles this file too.
#pragma once

#include "streamed_params.cuh"

namespace ferrule::device {

/// All that is compiled in.
struct MatVecShape {
  static constexpr int warps = 8, most_stages = 8, most_rows = 8;

  /// Codes lie as for streamed.cuh, and floats as for gemm.cuh, so a prompt and a token share one copy.
  StreamedWeights weights;
  /// 2 where the halves of the columns make one result.
  int parts;
  int rows;
  /// Along the depth.
  int chunks;
  /// If a prologue makes the one row: how many of its elements each thread has.
  int made_lanes;

  constexpr bool has_floats() const { return weights.bits == 16; }
  /// A piece is what one copy brings: about 2 KB, of one tile.
  constexpr int piece_chunks() const {
    return 2048 / weights.scales_start() > 1 ? 2048 / weights.scales_start() : 1;
  }
  constexpr int piece_bytes() const { return piece_chunks() * weights.chunk_bytes(); }
  constexpr int pieces() const { return (chunks + piece_chunks() - 1) / piece_chunks(); }
  /// A unit is the tiles that meet in the epilogue. A tile of codes has both parts in itself.
  constexpr int unit_tiles() const { return has_floats() ? parts : 1; }

  // Shared memory has a word for each thread's share of a reduction, the barriers, x, the rings and the sums.

  static constexpr int barriers_start = 32 * warps * 8, x_start = barriers_start + 8 * warps * most_stages;
  /// The padding spreads the rows that a warp reads together over all banks.
  constexpr int row_bytes() const { return 2 * chunks * weights.chunk() + (has_floats() ? 16 : 32); }
  constexpr int rings_start() const { return (x_start + rows * row_bytes() + 127) / 128 * 128; }
  constexpr int sums_bytes(int units) const { return (units * unit_tiles() + warps) * rows * 64; }
};

struct MatVecParams {
  const void* x;
  const char* weights;
  void* out;
  long long x_pitch, out_pitch;
  /// The columns are those of the result.
  int depth, columns, units;
  int stages, sums_start;
  Divisor blocks;
  GemmOperand operands[GemmParams::most_operands];
};

}  // namespace ferrule::device
