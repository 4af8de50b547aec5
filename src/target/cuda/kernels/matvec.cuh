// The products of a decoder's token: a few rows of 16 bits, and weights that take microseconds to read.
//
// Such kernels come in a chain, and memory must stay busy across its links. Each has one block for each
// multiprocessor, with about half of its shared memory. So the next kernel's blocks find room beside
// this one's, and fill their rings with weights while this one still runs.
//
// A block's pieces of weights are shared out evenly among its warps. Each warp has a ring of its own, and x
// lies whole in shared memory, so warps meet only at the start and at the end. The weights are the *left*
// operand of `mma`, where one row wastes 7 of 8 columns and none of 16 rows.
#pragma once

#include "hopper.cuh"
#include "matvec_params.cuh"
#include "weight_chunk.cuh"

namespace ferrule::device {

/// `Epilogue` is as in gemm.cuh, for 4 lanes. `Prologue` is void, or makes the one row of x.
template <class T, class Scale, class Zero, MatVecShape Shape, class Prologue, class Epilogue, Lanes Stores>
class MatVec {
  static constexpr int threads = Shape.warps * warp_size, pieces = Shape.pieces();
  static constexpr int chunk = Shape.weights.chunk(), chunk_bytes = Shape.weights.chunk_bytes();
  static constexpr int unit_quads = 4 * Shape.unit_tiles() / Shape.parts;

  struct Operands {
    typename Epilogue::ByColumn of_column;
    typename Epilogue::ByRow of_row;
  };

 public:
  explicit FERRULE_DEVICE MatVec(const MatVecParams& params)
      : p(params),
        first_unit(int(block_index()) * p.units / p.blocks),
        units((int(block_index()) + 1) * p.units / p.blocks - first_unit),
        warp(warp_index()) {}

  FERRULE_DEVICE void run() const {
    allow_next_kernel();
    if (lane() < p.stages) initialize(full(lane()), 1), publish_barriers();
    sync_warp();
    const int first = first_piece(warp), end = first_piece(warp + 1);
    start_early(first, end - first);
    wait_for_previous_kernel();
    // A bias and a residual arrive while the sum is made.
    const Operands operands = operands_of(thread_index());
    if constexpr (Same<Prologue, void>) {
      copy_rows();
    } else {
      make_row();
    }
    sync_threads();

    Ring ring;
    Vec<f32, 4> sums = {};
    FERRULE_ROLL
    for (int piece = first; piece < end; ++piece, ring.advance(p.stages)) {
      wait(full(ring.slot), ring.phase);
      add_piece(sums, &shared_at<char>(stage(ring.slot)), u32(piece) % pieces * Shape.piece_chunks());
      sync_warp();
      if (piece + p.stages < end) copy(piece + p.stages, ring.slot);
      if (piece + 1 == end || u32(piece + 1) % pieces == 0) publish(sums, u32(piece) / pieces), sums = {};
    }
    sync_threads();
    for (int i = thread_index(); i < units * unit_quads * Shape.rows; i += threads)
      finish(i, i < threads ? operands : operands_of(i));
  }

 private:
  static FERRULE_DEVICE int lane() { return thread_index() % warp_size; }
  /// Counted through the block's tiles.
  FERRULE_DEVICE int first_piece(int of_warp) const {
    return u32(of_warp * units * Shape.unit_tiles() * pieces) / Shape.warps;
  }

  // The rings.

  FERRULE_DEVICE Barrier full(int slot) const {
    return Barrier{shared_start() + Shape.barriers_start}[warp * Shape.most_stages + slot];
  }
  FERRULE_DEVICE Shared stage(int slot) const {
    return shared_start() + Shape.rings_start() + (slot * Shape.warps + warp) * Shape.piece_bytes();
  }

  FERRULE_DEVICE const char* source_of(u32 piece) const {
    const u32 tile = piece / pieces, at = piece % pieces * Shape.piece_chunks();
    const int unit = first_unit + tile / Shape.unit_tiles();
    if (!Shape.has_floats()) return p.weights + (i64(unit) * Shape.chunks + at) * chunk_bytes;
    // The halves of a gated product take turns, two tiles at a time.
    const int packed_tile = (unit / 2 * Shape.parts + tile % Shape.parts) * 2 + unit % 2;
    return p.weights + (i64(at) * p.units * Shape.parts + packed_tile) * chunk_bytes;
  }
  static FERRULE_DEVICE int bytes_of(u32 piece) {
    return min(Shape.chunks - int(piece % pieces) * Shape.piece_chunks(), Shape.piece_chunks()) * chunk_bytes;
  }

  FERRULE_DEVICE void copy(int piece, int slot) const {
    if (!elect_one()) return;
    arrive_and_announce(full(slot), bytes_of(piece));
    stream_bytes(stage(slot), source_of(piece), bytes_of(piece), full(slot));
  }

  /// Fills the ring while the kernel before still runs. That kernel's reads queue behind these, so only a few
  /// are under way at a time.
  FERRULE_DEVICE void start_early(int first, int count) const {
    constexpr int under_way = 2;
    for (int slot = 0; slot < min(p.stages, count); ++slot) {
      if (slot >= under_way) wait(full(slot - under_way), 0);
      copy(first + slot, slot);
    }
  }

  // The rows. Past the depth they have zeros.

  static FERRULE_DEVICE T* held_row(int row) {
    return reinterpret_cast<T*>(shared_memory() + Shape.x_start + row * Shape.row_bytes());
  }

  FERRULE_DEVICE void copy_rows() const {
    constexpr int length = Shape.chunks * chunk;
    for (u32 i = 8 * thread_index(); i < Shape.rows * length; i += 8 * threads) {
      const int row = i / length, k = i % length;
      copy_async_16(held_row(row) + k, static_cast<const T*>(p.x) + (k < p.depth ? row * p.x_pitch + k : 0),
                    k < p.depth);
    }
    commit_copies();
    wait_copies<0>();
  }

  /// Every block makes the whole row, which costs less than another kernel.
  FERRULE_DEVICE void make_row() const {
    constexpr int lanes = Shape.made_lanes;
    const int first = thread_index() * lanes;
    const Vec<T, lanes> made = Prologue::apply(nullptr, Prologue::by_column(p.operands, first, p.depth), {});
    if (first < Shape.chunks * chunk)
      store(held_row(0) + first,
            each_lane<lanes>([&](int i) { return first + i < p.depth ? made[i] : T(); }));
  }

  // The sum.

  /// Any order of a chunk's depth will do, if x is read in the same. So a lane takes 16 bytes at a time.
  static FERRULE_DEVICE void add_floats(Vec<f32, 4>& sums, const char* start, const T* x) {
    FERRULE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int piece = 2 * (lane() % 4) + half;
      const u32* weights =
          reinterpret_cast<const u32*>(start + swizzled(lane() / 4 * row_bytes + 16 * piece));
      const Vec<u32, 4> upper = load<4>(weights), lower = load<4>(weights + 8 * row_bytes / 4);
      const Vec<u32, 4> row = load<4>(reinterpret_cast<const u32*>(x + 8 * piece));
      FERRULE_UNROLL
      for (int i = 0; i < 4; i += 2)
        mma<T>(sums, {upper[i], lower[i], upper[i + 1], lower[i + 1]}, row[i], row[i + 1]);
    }
  }

  static FERRULE_DEVICE void add_codes(Vec<f32, 4>& sums, const char* start, const T* x) {
    constexpr int steps = Shape.weights.group / 16;
    const WeightChunk<T, Scale, Zero, Shape.weights> weights(start);
    FERRULE_UNROLL
    for (int group = 0; group < Shape.weights.groups(); ++group) {
      Vec<f32, 4> part = {};
      FERRULE_UNROLL
      for (int step = group * steps; step < (group + 1) * steps; ++step) {
        const Vec<u32, 2> four = load<2>(reinterpret_cast<const u32*>(x + 16 * step + lane() % 4 * 4));
        mma<T>(part, weights.fragment(step), four[0], four[1]);
      }
      // With one row, each odd sum repeats the one before.
      FERRULE_UNROLL
      for (int i = 0; i < 4; i += Shape.rows == 1 ? 2 : 1)
        sums[i] += part[i] * weights.scales[2 * group + i / 2];
    }
  }

  static FERRULE_DEVICE void add_piece(Vec<f32, 4>& sums, const char* start, int first_chunk) {
    const T* x = held_row(lane() / 4 % Shape.rows) + first_chunk * chunk;
    FERRULE_UNROLL
    for (int i = 0; i < Shape.piece_chunks(); ++i) {
      if (Shape.chunks % Shape.piece_chunks() != 0 && first_chunk + i >= Shape.chunks) break;
      if constexpr (Shape.has_floats()) {
        add_floats(sums, start + i * chunk_bytes, x + i * chunk);
      } else {
        add_codes(sums, start + i * chunk_bytes, x + i * chunk);
      }
    }
  }

  // The end. Tiles and warps both rise along the pieces, so their sum tells apart the shares of tiles.

  FERRULE_DEVICE f32* share_of(int tile, int of_warp, int row) const {
    return reinterpret_cast<f32*>(shared_memory() + p.sums_start) +
           ((tile + of_warp) * Shape.rows + row) * 16;
  }

  FERRULE_DEVICE void publish(Vec<f32, 4> sums, int tile) const {
    FERRULE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int row = lane() % 4 * 2 + i % 2, at = i / 2 * 8 + lane() / 4;
      // A tile of floats has the first two columns of each of its quads, and then the other two.
      const int column = Shape.has_floats() ? at % 8 / 2 * 4 + at / 8 * 2 + at % 2 : at;
      if (row < Shape.rows) share_of(tile, warp, row)[column] = sums[i];
    }
  }

  /// Of the block's quad number `i`.
  FERRULE_DEVICE int column_of(u32 i) const {
    const int unit = first_unit + i / Shape.rows / unit_quads, quad = i / Shape.rows % unit_quads;
    return Shape.has_floats() ? unit / 2 * 32 + quad * 8 + unit % 2 * 4 : 4 * (unit * unit_quads + quad);
  }

  FERRULE_DEVICE Operands operands_of(u32 i) const {
    const int column = i < units * unit_quads * Shape.rows ? column_of(i) : p.columns;
    return {Epilogue::by_column(p.operands, column, p.columns),
            Epilogue::by_row(p.operands, i % Shape.rows, column, p.columns)};
  }

  FERRULE_DEVICE void finish(u32 i, const Operands& operands) const {
    const int row = i % Shape.rows, unit = i / Shape.rows / unit_quads, quad = i / Shape.rows % unit_quads;
    Vec<f32, 4> totals[Shape.parts] = {};
    FERRULE_UNROLL
    for (int n = 0; n < Shape.parts * Shape.warps; ++n) {
      const int part = n / Shape.warps, of_warp = n % Shape.warps;
      const int tile = unit * Shape.unit_tiles() + part % Shape.unit_tiles();
      const bool has_share =
          max(first_piece(of_warp), tile * pieces) < min(first_piece(of_warp + 1), (tile + 1) * pieces);
      const Vec<f32, 4> share =
          load<4>(share_of(tile, of_warp, row) + 8 * (part / Shape.unit_tiles()) + 4 * quad);
      totals[part] = each_lane<4>([&](int j) { return totals[part][j] + (has_share ? share[j] : 0); });
    }
    if (column_of(i) < p.columns)
      store_quad<Stores>(p, Epilogue::apply(totals, operands.of_column, operands.of_row), row, column_of(i));
  }

  const MatVecParams& p;
  int first_unit, units, warp;
};

}  // namespace ferrule::device
