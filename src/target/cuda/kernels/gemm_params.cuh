// What gemm.cuh is told. The host compiles this file too.
#pragma once

#include "divisor.cuh"
#include "tensor_map.cuh"

namespace ferrule::device {

/// How many neighbouring results a thread finishes at once, for operands of this size. Sixteen would leave no
/// registers for their scales.
constexpr int result_lanes(int operand_bytes) { return operand_bytes == 4 ? 4 : 8; }

/// What the blocks of a cluster share.
enum class Sharing {
  Nothing,
  /// The blocks take neighbouring row tiles, and each fetches a part of the weights for all.
  Weights,
  /// Each block does a part of one tile's sum, and finishes a part of the tile.
  Sum,
};

/// All that is compiled in. Sizes are not.
struct GemmShape {
  /// How many tiles a block works on at once: with two, one team multiplies while the other stores.
  int teams;
  /// A team's groups of 128 threads, and how many strips of 64 rows each has.
  int groups, strips;
  int columns;
  Sharing sharing;
  /// Two blocks fit a multiprocessor, so the next kernel can start beside this one.
  bool is_light;
  /// The taps along W and H that one copy serves, by shifting its rows.
  int shifts_x, shifts_y;
  /// How much of the last chunk of channels is multiplied.
  int last_chunk_bytes;
  /// How many neighbouring units of columns make one of the result.
  int parts;
  /// The window is that of a depthwise convolution, whose result is multiplied under one tap.
  bool is_separable;
  /// Of a second product, on the tile's results. 0 if there is none.
  int next_columns;

  bool operator==(const GemmShape&) const = default;

  constexpr int rows() const { return 64 * groups * strips; }
  constexpr int consumer_warps() const { return 4 * teams * groups; }
  constexpr int steps_for_a_copy() const { return is_separable ? 1 : shifts_x * shifts_y; }
  /// The sums that a thread holds.
  constexpr int sums() const { return strips * columns / 2; }
  /// The producers hand their registers over, which only a whole group can.
  constexpr bool moves_registers() const { return consumer_warps() == 8 && !is_light; }
  constexpr int threads() const { return 32 * (consumer_warps() + (moves_registers() ? 4 : 2)); }
  constexpr int registers() const { return moves_registers() ? 232 : consumer_warps() == 4 ? 168 : 96; }
};

/// A tensor that a prologue or an epilogue reads. Its row `row / repeats % period` belongs to `row`.
struct GemmOperand {
  const void* data;
  long long pitch;
  Divisor repeats, period;
};

/// Along W or H.
struct GemmAxis {
  /// How many rows of the product a line of the image has, and how many of them are results.
  Divisor places;
  int results;
  int stride, dilation, pad;
  /// The taps that each take a copy of their own.
  int copied_taps;
};

struct GemmParams {
  /// The barriers take the first bytes of shared memory.
  static constexpr int barrier_bytes = 1024, most_a_slots = 16, most_b_slots = 46;
  static constexpr int most_operands = 12;

  TensorMap a;
  /// [tap][chunk][packed_columns][128 bytes].
  const char* b;
  void* out;
  long long out_pitch;
  /// The depthwise filters as filters.cuh describes them, or the second product's B.
  const char* other_weights;
  void* next_out;
  long long next_pitch;

  int rows, columns, packed_columns;
  /// A tile is a cluster's. Tiles go down `band` rows of tiles, then across, so that the cache holds what
  /// they share.
  int tiles, row_tiles;
  Divisor band, last_band, band_tiles;

  /// A column tile sums over the `channels` from `column / block_columns * channels` on, in chunks of 128
  /// bytes.
  Divisor block_columns, chunks;
  int channels;
  /// Copies for each tile: a chunk at each copied tap.
  int copies;
  int cluster_log2;

  bool is_image;
  GemmAxis x, y;

  /// Shared memory, from the barriers' end: the slots of A and of B, then what `inbox`, `scratch` and `annex`
  /// point at. The annex has the depthwise results, or the second product's B.
  Divisor a_slots, b_slots;
  int a_slot_bytes, a_copy_bytes;
  /// B has a slot for each step, and is fetched once.
  bool keeps_b;
  bool frees_slots, inbox_overlaps_slots;
  int inbox, scratch, annex;
  int overlap;

  GemmOperand operands[most_operands];
};

}  // namespace ferrule::device
