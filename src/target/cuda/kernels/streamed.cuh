// Products that take as long as their weights take to read: few rows, or weights of 4 or 8 bits.
//
// out[row, column] = epilogue(sum of x[row, k] W[k, column]). A block has up to 64 rows and 8 warps, and each
// warp sums a share of the depth for one tile of 16 columns. The weights are the *left* operand of `mma`, so
// a single row wastes 7 of its 8 columns and none of its 16 rows. Rows of f32 use plain multiply-adds.
//
// Memory needs about 20 KB under way for each multiprocessor. So in each round every warp copies its chunks,
// which are one run of bytes, into a ring of stages in shared memory, beside the block's slice of x. The
// first turn of the ring is fetched before the wait for the previous kernel; of a small matrix, that is all
// of it.
//
// At the end the stages are reused for the warps' sums, which are added in a fixed order.
#pragma once

#include "weight_chunk.cuh"

namespace ferrule::device {

/// `Epilogue` is as in gemm.cuh, for 4 lanes.
template <class T, class Scale, class Zero, StreamedShape Shape, class Epilogue, Lanes Stores>
class Streamed {
  static constexpr int groups = Shape.weights.groups();
  static constexpr int chunk = Shape.weights.chunk(), chunk_bytes = Shape.weights.chunk_bytes();
  static constexpr int threads = Shape.warps * warp_size, tile_columns = StreamedWeights::tile_columns;
  static constexpr bool uses_mma = !Same<T, f32>;

  /// A lane has two rows of each strip, for each of its two columns.
  static constexpr int strip_rows = uses_mma ? 8 : 2, strips = (Shape.rows + strip_rows - 1) / strip_rows;
  using Sums = Vec<f32, 4>[strips];
  using Chunk = WeightChunk<T, Scale, Zero, Shape.weights>;

  /// Four columns of one row of the block's results.
  struct Quad {
    static constexpr int in_tile = tile_columns / 4 / Shape.parts;
    int row, tile, number;
  };

 public:
  explicit FERRULE_DEVICE Streamed(const StreamedParams& params) : p(params) {}

  FERRULE_DEVICE void run() const {
    const Wave wave = {p.overlap};
    wave.start();
    const int rounds = (p.chunks + Shape.round_chunks() - 1) / Shape.round_chunks();
    for (int round = 0; round < Shape.stages; ++round) copy_weights(round);
    wave.wait_for_inputs();
    for (int round = 0; round < Shape.stages; ++round) {
      if (round < rounds) copy_rows(round);
      commit_copies();
    }
    // A bias and a residual arrive while the sum is made.
    const Operands first = operands_of(quad_at(thread_index()));

    Sums sums = {};
    FERRULE_ROLL
    for (int round = 0; round < rounds; ++round) {
      wait_copies<Shape.stages - 1>();
      sync_threads();
      FERRULE_UNROLL
      for (int turn = 0; turn < Shape.turns(); ++turn) {
        if (turn < own_chunks(round)) add_chunk(sums, round, turn);
      }
      sync_threads();
      if (round + Shape.stages < rounds) copy_weights(round + Shape.stages), copy_rows(round + Shape.stages);
      commit_copies();
    }

    publish(sums);
    sync_threads();
    for (int i = thread_index(); i < Shape.rows * Shape.tiles() * Quad::in_tile; i += threads)
      finish(quad_at(i), i < threads ? first : operands_of(quad_at(i)));
    wave.finish();
  }

 private:
  // The division of work. Blocks with the same weights are neighbours, so they meet in the cache.

  static FERRULE_DEVICE int lane() { return thread_index() % warp_size; }
  static FERRULE_DEVICE int warp() { return thread_index() / warp_size; }
  FERRULE_DEVICE int first_row() const { return int(block_index()) % p.row_blocks * Shape.rows; }
  FERRULE_DEVICE int first_tile() const { return int(block_index()) / p.row_blocks * Shape.tiles(); }
  FERRULE_DEVICE int own_tile() const { return first_tile() + warp() / Shape.split; }
  static FERRULE_DEVICE int first_chunk(int round) {
    return round * Shape.round_chunks() + warp() % Shape.split * Shape.turns();
  }
  /// At most 0 if the warp has nothing to do.
  FERRULE_DEVICE int own_chunks(int round) const {
    return own_tile() < p.tiles ? min(p.chunks - first_chunk(round), Shape.turns()) : 0;
  }

  // The ring.

  static FERRULE_DEVICE char* stage(int round) {
    return shared_memory() + round % Shape.stages * Shape.stage_bytes();
  }
  static FERRULE_DEVICE char* staged_weights(int round) { return stage(round) + warp() * Shape.warp_bytes(); }
  static FERRULE_DEVICE T* staged_row(int round, int row) {
    return reinterpret_cast<T*>(stage(round) + Shape.warps * Shape.warp_bytes() + row * Shape.row_bytes());
  }

  FERRULE_DEVICE void copy_weights(int round) const {
    const char* from = p.weights + (i64(own_tile()) * p.chunks + first_chunk(round)) * chunk_bytes;
    const int bytes = own_chunks(round) * chunk_bytes;
    FERRULE_UNROLL
    for (int start = 0; start < Shape.warp_bytes(); start += 16 * warp_size) {
      const int at = start + 16 * lane();
      if (at < bytes) copy_async_16(staged_weights(round) + at, from + at, true);
    }
  }

  /// Past the last row and the depth there are zeros.
  FERRULE_DEVICE void copy_rows(int round) const {
    constexpr int step = Shape.is_aligned ? 16 / sizeof(T) : 1;
    for (u32 i = thread_index() * step; i < Shape.rows * Shape.round_depth(); i += threads * step) {
      const int row = first_row() + i / Shape.round_depth(),
                k = round * Shape.round_depth() + i % Shape.round_depth();
      const bool exists = row < p.rows && k < p.depth;
      const T* from = static_cast<const T*>(p.x) + (exists ? row * p.x_pitch + k : 0);
      T* to = staged_row(round, i / Shape.round_depth()) + i % Shape.round_depth();
      if constexpr (Shape.is_aligned) {
        copy_async_16(to, from, exists);
      } else {
        *to = exists ? *from : T();
      }
    }
  }

  // The sum.

  /// A step is 16 of the depth. `x` is the lane's four elements of the step, in the first row.
  static FERRULE_DEVICE void add_step(Sums& sums, const Chunk& chunk, int step, const T* x) {
    constexpr int pitch = Shape.row_bytes() / sizeof(T);
    if constexpr (uses_mma) {
      const Vec<u32, 4> weights = chunk.fragment(step);
      FERRULE_UNROLL
      for (int strip = 0; strip < strips; ++strip) {
        const auto four =
            load<2>(reinterpret_cast<const u32*>(x + (8 * strip + lane() / 4) % Shape.rows * pitch));
        mma<T>(sums[strip], weights, four[0], four[1]);
      }
    } else {
      Vec<f32, 2> weights[4];
      FERRULE_UNROLL
      for (int i = 0; i < 4; ++i) weights[i] = chunk.wide_pair(4 * step + i);
      FERRULE_UNROLL
      for (int row = 0; row < Shape.rows; ++row) {
        const Vec<f32, 4> four = load<4>(x + row * pitch);
        FERRULE_UNROLL
        for (int i = 0; i < 8; ++i)
          sums[row / 2][i % 2 * 2 + row % 2] += weights[i / 4 * 2 + i % 2][i / 2 % 2] * four[i / 2];
      }
    }
  }

  static FERRULE_DEVICE void add_chunk(Sums& sums, int round, int turn) {
    const char* start = staged_weights(round) + turn * chunk_bytes;
    const T* x =
        staged_row(round, 0) + (warp() % Shape.split * Shape.turns() + turn) * chunk + lane() % 4 * 4;
    const Chunk weights(start);
    constexpr int steps = Shape.weights.group / 16;
    FERRULE_UNROLL
    for (int group = 0; group < groups; ++group) {
      Sums part = {};
      FERRULE_UNROLL
      for (int step = group * steps; step < (group + 1) * steps; ++step)
        add_step(part, weights, step, x + 16 * step);
      FERRULE_UNROLL
      for (int i = 0; i < 4 * strips; ++i)
        sums[i / 4][i % 4] += part[i / 4][i % 4] * weights.scales[2 * group + i % 4 / 2];
    }
  }

  // The end.

  static FERRULE_DEVICE f32* published(int warp, int row) {
    return reinterpret_cast<f32*>(shared_memory()) + (warp * Shape.rows + row) * tile_columns;
  }

  static FERRULE_DEVICE void publish(const Sums& sums) {
    FERRULE_UNROLL
    for (int i = 0; i < 4 * strips; ++i) {
      f32 sum = sums[i / 4][i % 4];
      if constexpr (!uses_mma) {
        sum += shuffle_xor(sum, 1);
        sum += shuffle_xor(sum, 2);
      }
      const int row = i / 4 * strip_rows + (uses_mma ? lane() % 4 * 2 : 0) + i % 2;
      if (row < Shape.rows && (uses_mma || lane() % 4 == 0))
        published(warp(), row)[i % 4 / 2 * 8 + lane() / 4] = sum;
    }
  }

  static FERRULE_DEVICE Quad quad_at(int i) {
    return {i / Quad::in_tile / Shape.tiles(), i / Quad::in_tile % Shape.tiles(), i % Quad::in_tile};
  }
  FERRULE_DEVICE int column_of(Quad quad) const {
    return 4 * ((first_tile() + quad.tile) * Quad::in_tile + quad.number);
  }

  struct Operands {
    typename Epilogue::ByColumn of_column;
    typename Epilogue::ByRow of_row;
  };

  FERRULE_DEVICE Operands operands_of(Quad quad) const {
    const int row = min(first_row() + quad.row, p.rows - 1), column = column_of(quad);
    return {Epilogue::by_column(p.operands, column, p.columns),
            Epilogue::by_row(p.operands, row, column, p.columns)};
  }

  FERRULE_DEVICE void finish(Quad quad, const Operands& operands) const {
    const int row = first_row() + quad.row, column = column_of(quad);
    if (row >= p.rows || column >= p.columns) return;
    Vec<f32, 4> totals[Shape.parts] = {};
    FERRULE_UNROLL
    for (int i = 0; i < Shape.parts * Shape.split; ++i) {
      const int part = i / Shape.split;
      const Vec<f32, 4> share = load<4>(published(quad.tile * Shape.split + i % Shape.split, quad.row) +
                                        8 * part + 4 * quad.number);
      totals[part] = each_lane<4>([&](int j) { return totals[part][j] + share[j]; });
    }
    store_quad<Stores>(p, Epilogue::apply(totals, operands.of_column, operands.of_row), row, column);
  }

  const StreamedParams& p;
};

}  // namespace ferrule::device
