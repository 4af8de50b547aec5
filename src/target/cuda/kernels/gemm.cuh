// Matrix products and convolutions with constant weights, on wgmma, for 8 and 16 bits and TF32.
//
// out[row, column] = epilogue(sum of prologue(A[row, k]) B[column, k]). In a convolution a row is a pixel,
// and k runs over taps and channels. A step sums over one tap of one 128-byte chunk of channels.
//
// Blocks stay, and take tile after tile. One warp copies A and one copies B, each into a ring of slots, and a
// slot has a barrier that says it is full and one that says it is free. B is constant, so its warp never
// waits for the kernel before. The other warps multiply and finish.
//
// A window of stride 1 need not copy its pixels again for each tap. If the padding is counted among the rows,
// a tap is the same copy read from a later row; the rows that stand for padding are computed, and dropped.
//
// The host packs B as it will lie in shared memory, with its columns so ordered that a thread's sums are
// neighbours in a result row. So the epilogue works on vectors, straight from registers.
//
// A neighbour can join at either end. A depthwise convolution before reads its taps from such a shifted copy,
// and its results become A. A product after takes a tile of whole rows from the registers that finished it.
#pragma once

#include "filters.cuh"
#include "wgmma.cuh"

namespace ferrule::device {

/// `Prologue`, which may be void, and `Epilogue` fetch their operands `by_column` and `by_row`, and `apply`
/// takes a vector with both. The epilogue's are fetched `Ahead` units early, the first of them before the
/// sum. A depthwise convolution's epilogue is the `Prologue`, and a second product's is `Next`.
template <class T, GemmShape Shape, class Prologue, class Epilogue, int Ahead, Lanes Stores, class Next>
class Gemm {
  static constexpr int lanes = result_lanes(sizeof(T));
  static constexpr int chunk = row_bytes / sizeof(T);
  /// A unit is the columns in which each thread has one vector of each of its rows.
  static constexpr int unit_columns = 4 * lanes;
  static constexpr int units = Shape.columns / unit_columns / Shape.parts;
  static constexpr int own_rows = 2 * Shape.strips;
  static constexpr int team_warps = 4 * Shape.groups;
  static constexpr int shifts = Shape.shifts_x * Shape.shifts_y, steps = Shape.steps_for_a_copy();
  static constexpr int filter_bytes = Shape.is_separable ? shifts * row_bytes : 0;
  static constexpr bool has_next = Shape.next_columns > 0;
  static constexpr int b_slot_bytes = Shape.columns * row_bytes;
  static constexpr int tile_bytes = Shape.rows() * Shape.columns * sizeof(f32);
  static constexpr bool shares_b = Shape.sharing == Sharing::Weights,
                        is_split = Shape.sharing == Sharing::Sum;

  using Sums = SumOf<T>[Shape.strips][Shape.columns / 2];
  using Vector = Vec<SumOf<T>, lanes>;
  using Quarter = Vec<SumOf<T>, 4>;
  /// A strip's results, as the left operands of a second product.
  using Fragments = Vec<u32, 4>[2 * units];

  struct Tile {
    int row, column;
  };

 public:
  explicit FERRULE_DEVICE Gemm(const GemmParams& params) : p(params) {}

  FERRULE_DEVICE void run() {
    wave().start();
    initialize_barriers();
    const int warp = warp_index();
    if (warp < Shape.consumer_warps()) {
      if constexpr (Shape.moves_registers()) raise_registers<Shape.registers()>();
      consume(warp / team_warps, warp % team_warps);
    } else {
      if constexpr (Shape.moves_registers()) lower_registers<40>();
      if (warp == Shape.consumer_warps() && elect_one()) copy_a();
      if (warp == Shape.consumer_warps() + 1 && elect_one()) copy_b();
      sync_warp();
      if (is_split && p.inbox_overlaps_slots) sync_cluster();
      if (warp == Shape.consumer_warps() + 1) wave().finish();
    }
  }

 private:
  FERRULE_DEVICE Wave wave() const { return {p.overlap}; }

  // Shared memory.

  static FERRULE_DEVICE Barrier a_full() { return {shared_start()}; }
  static FERRULE_DEVICE Barrier b_full() { return a_full()[GemmParams::most_a_slots]; }
  static FERRULE_DEVICE Barrier a_free() { return b_full()[GemmParams::most_b_slots]; }
  static FERRULE_DEVICE Barrier b_free() { return a_free()[GemmParams::most_a_slots]; }
  /// Lets a team multiply.
  static FERRULE_DEVICE Barrier turn() { return b_free()[GemmParams::most_b_slots]; }
  static FERRULE_DEVICE Barrier inbox_full() { return turn()[2]; }
  /// A tile with a second product is never split.
  static FERRULE_DEVICE Barrier annex_full() { return inbox_full(); }

  FERRULE_DEVICE Shared a_slot(int slot) const {
    return shared_start() + GemmParams::barrier_bytes + slot * p.a_slot_bytes;
  }
  FERRULE_DEVICE Shared b_slot(int slot) const { return a_slot(p.a_slots.value) + slot * b_slot_bytes; }

  FERRULE_DEVICE void initialize_barriers() const {
    const Shared mine = a_full()[thread_index()].address;
    if (mine <= inbox_full().address) {
      const bool is_for_copies = mine < a_free().address || mine == inbox_full().address;
      const bool hears_all = mine >= b_free().address && mine < turn().address;
      initialize({mine}, is_for_copies ? 1 : hears_all ? sharers() * team_warps : team_warps);
      if (is_split && mine == inbox_full().address)
        arrive_and_announce(inbox_full(), tile_bytes - (tile_bytes >> p.cluster_log2));
      publish_barriers();
    }
    sync_threads();
    if constexpr (Shape.sharing != Sharing::Nothing) sync_cluster();
  }

  // The division of work.

  FERRULE_DEVICE int cluster_log2() const { return Shape.sharing == Sharing::Nothing ? 0 : p.cluster_log2; }
  FERRULE_DEVICE int sharers() const { return shares_b ? 1 << p.cluster_log2 : 1; }
  FERRULE_DEVICE int first_tile() const { return block_index() >> cluster_log2(); }
  FERRULE_DEVICE int tile_stride() const { return block_count() >> cluster_log2(); }
  FERRULE_DEVICE int first_copy() const { return is_split ? cluster_rank() * p.copies >> p.cluster_log2 : 0; }
  FERRULE_DEVICE int end_copy() const {
    return is_split ? (cluster_rank() + 1) * p.copies >> p.cluster_log2 : p.copies;
  }

  FERRULE_DEVICE Tile tile_at(int index) const {
    const int top = index / p.band_tiles * p.band.value, within = index % p.band_tiles;
    const Divisor height = top + p.band.value > p.row_tiles ? p.last_band : p.band;
    const int row_tile = top + within % height;
    return {(shares_b ? sharers() * row_tile + cluster_rank() : row_tile) * Shape.rows(),
            within / height * Shape.columns};
  }

  // The producers.

  /// A narrow tile's step is only as quick as these loops, so a matrix has one without the taps.
  FERRULE_DEVICE void copy_a() const {
    prefetch(p.a);
    Ring ring;
    for (int index = first_tile(); index < p.tiles; index += tile_stride()) {
      const Tile tile = tile_at(index);
      // A block of a cluster may have no rows, and works only to keep step.
      const int row = tile.row < p.rows ? tile.row : 0, channel = tile.column / p.block_columns * p.channels;
      if (p.is_image) {
        copy_windows(ring, row, channel, index == first_tile());
        continue;
      }
      if (index == first_tile()) wave().wait_for_inputs();
      for (int copy = first_copy(); copy < end_copy(); ++copy, ring.advance(p.a_slots.value))
        copy_box(a_slot(ring.slot), p.a, Vec<i32, 2>{channel + copy * chunk, row}, claim_a(ring));
    }
  }

  FERRULE_DEVICE void copy_windows(Ring& ring, int row, int first_channel, bool is_first) const {
    const int line = row / p.x.places, image = line / p.y.places, first_tap = first_copy() / p.chunks;
    const int x = row % p.x.places * p.x.stride - p.x.pad, y = line % p.y.places * p.y.stride - p.y.pad;
    int at = first_copy() % p.chunks, tap_x = first_tap % p.x.copied_taps,
        tap_y = first_tap / p.x.copied_taps;
    if (is_first) wave().wait_for_inputs();
    for (int copy = first_copy(); copy < end_copy(); ++copy, ring.advance(p.a_slots.value)) {
      const Barrier full = claim_a(ring);
      if constexpr (Shape.is_separable)
        copy_bytes(a_slot(ring.slot) + p.a_copy_bytes, p.other_weights + at * filter_bytes, filter_bytes,
                   full);
      copy_pixels(a_slot(ring.slot), p.a, {first_channel + at * chunk, x, y, image}, tap_x * p.x.dilation,
                  tap_y * p.y.dilation, full);
      if (++at == p.chunks.value) at = 0, ++tap_x;
      if (tap_x == p.x.copied_taps) tap_x = 0, ++tap_y;
    }
  }

  /// Waits for the slot, and returns the barrier on which its bytes are to count.
  FERRULE_DEVICE Barrier claim_a(Ring ring) const {
    wait(a_free()[ring.slot], ring.phase ^ 1);
    arrive_and_announce(a_full()[ring.slot], p.a_copy_bytes + filter_bytes);
    return a_full()[ring.slot];
  }

  /// Columns past the end keep whatever the slot held. Their sums are dropped.
  FERRULE_DEVICE int b_bytes(Tile tile) const {
    return min(p.packed_columns - tile.column, Shape.columns) * row_bytes;
  }

  FERRULE_DEVICE void copy_b() const {
    if constexpr (has_next) {
      constexpr int bytes = Shape.columns * Shape.next_columns * sizeof(T);
      arrive_and_announce(annex_full(), bytes);
      copy_bytes(shared_start() + p.annex, p.other_weights, bytes, annex_full());
    }
    Ring ring;
    for (int index = first_tile(); index < p.tiles; index += tile_stride()) {
      const Tile tile = tile_at(index);
      const int bytes = b_bytes(tile), part = shares_b ? bytes >> p.cluster_log2 : bytes,
                start = shares_b ? cluster_rank() * part : 0;
      const i64 chunk_pitch = i64(p.packed_columns) * row_bytes, tap_pitch = chunk_pitch * p.chunks.value;
      int at = first_copy() % p.chunks;
      const char* of_copy = p.b + first_copy() / p.chunks * steps * tap_pitch + at * chunk_pitch +
                            i64(tile.column) * row_bytes + start;
      for (int copy = first_copy(); copy < end_copy(); ++copy, of_copy += chunk_pitch) {
        const char* from = of_copy;
        for (int shift = 0; shift < steps; ++shift, from += tap_pitch, ring.advance(p.b_slots.value)) {
          const Barrier full = b_full()[ring.slot];
          wait(b_free()[ring.slot], ring.phase ^ 1);
          arrive_and_announce(full, bytes);
          if constexpr (shares_b) {
            copy_bytes_to_all(sharers(), b_slot(ring.slot) + start, from, part, full);
          } else {
            copy_bytes(b_slot(ring.slot), from, bytes, full);
          }
        }
        if (steps > 1 && ++at == p.chunks.value) at = 0, of_copy += (steps - 1) * tap_pitch;
      }
      if (p.keeps_b) break;
    }
    // A block must outlast the others' arrivals at its barriers.
    if (shares_b && p.keeps_b) wait(b_free(), 0);
    for (int slot = 0; shares_b && !p.keeps_b && slot < p.b_slots.value;
         ++slot, ring.advance(p.b_slots.value))
      wait(b_free()[ring.slot], ring.phase ^ 1);
  }

  // The consumers.

  static FERRULE_DEVICE int lane() { return thread_index() % warp_size; }

  static FERRULE_DEVICE void skip(Ring& ring, int count, Divisor slots) {
    ring = {(ring.slot + count) % slots, ring.phase ^ ((ring.slot + count) / slots & 1)};
  }

  /// The result's row for a row of the product, or -1.
  FERRULE_DEVICE int result_row(int row) const {
    if (row >= p.rows) return -1;
    if (shifts == 1) return row;
    const int line = row / p.x.places, x = row % p.x.places, y = line % p.y.places;
    return x < p.x.results && y < p.y.results ? (line / p.y.places * p.y.results + y) * p.x.results + x : -1;
  }

  FERRULE_DEVICE void consume(int team, int warp) const {
    Ring a, b;
    const auto skip_tile = [&] { skip(a, p.copies, p.a_slots), skip(b, p.copies * steps, p.b_slots); };
    if (team == 1) skip_tile();
    u32 turn_phase = team ^ 1;
    const int own_first = first_tile() + team * tile_stride();
    for (int index = own_first; index < p.tiles; index += Shape.teams * tile_stride()) {
      const Tile tile = tile_at(index);
      const int group_row = warp / 4 * 64 * Shape.strips,
                column = tile.column / Shape.parts + lane() % 4 * lanes;
      const auto own_row = [&](int i) {
        return tile.row + group_row + i / 2 * 64 + warp % 4 * 16 + i % 2 * 8 + lane() / 4;
      };
      int rows[own_rows];
      FERRULE_UNROLL
      for (int i = 0; i < own_rows; ++i) rows[i] = result_row(own_row(i));

      typename Epilogue::ByColumn by_column[Ahead];
      typename Epilogue::ByRow by_row[Ahead][own_rows];
      const auto fetch = [&](int unit) {
        by_column[unit % Ahead] = Epilogue::by_column(p.operands, column + unit * unit_columns, p.columns);
        FERRULE_UNROLL
        for (int i = 0; i < own_rows; ++i)
          by_row[unit % Ahead][i] =
              Epilogue::by_row(p.operands, max(rows[i], 0), column + unit * unit_columns, p.columns);
      };
      if (index == own_first) wave().wait_for_inputs();
      FERRULE_UNROLL
      for (int unit = 0; unit < Ahead; ++unit) fetch(unit);

      Sums sums;
      // Or else ptxas would take the last tile's for needed, and keep them through the second product.
      FERRULE_UNROLL
      for (int i = 0; has_next && i < Shape.columns / 2; ++i) sums[0][i] = 0;
      if constexpr (Shape.teams == 2) wait(turn()[team], turn_phase), turn_phase ^= 1;
      if constexpr (Shape.is_separable) {
        filter_and_multiply(sums, a, b);
      } else {
        multiply(sums, a, b, team, group_row);
      }
      if (shares_b && p.keeps_b && index + tile_stride() >= p.tiles) tell_free(0);
      if constexpr (Shape.teams == 2) skip_tile();
      if constexpr (is_split) send_sums(sums, warp);

      Fragments results;
      FERRULE_UNROLL
      for (int unit = 0; unit < units; ++unit) {
        FERRULE_UNROLL
        for (int i = 0; i < own_rows; ++i) {
          if (is_split && owner(piece(warp, unit, i)) != cluster_rank()) continue;
          Vector sum[Shape.parts];
          FERRULE_UNROLL
          for (int part = 0; part < Shape.parts; ++part)
            sum[part] = vector_of(sums, unit * Shape.parts + part, i);
          if constexpr (is_split) add_received(sum[0], piece(warp, unit, i));
          const auto result = Epilogue::apply(sum, by_column[unit % Ahead], by_row[unit % Ahead][i]);
          store_result(result, Stores == Lanes::Aligned ? rows[i] : own_row(i), column + unit * unit_columns);
          if constexpr (has_next) keep(results, unit, i, result);
        }
        if (unit + Ahead < units) fetch(unit + Ahead);
      }
      if constexpr (has_next) multiply_next(results, rows);
      if constexpr (is_split) break;
    }
  }

  /// The matrix units would cut an f32 short.
  template <int N>
  static FERRULE_DEVICE Words<T, N> as_operand(Vec<T, N> value) {
    if constexpr (Same<T, f32>) {
      return each_lane<N>([&](int e) { return to_tf32(value[e]); });
    } else {
      return bit_cast<Words<T, N>>(value);
    }
  }

  /// Applies the prologue to a group's rows, in place. Each thread keeps to one vector of channels.
  template <class Operands>
  FERRULE_DEVICE void apply_prologue(Shared rows, int channel, const Operands& operands) const {
    const int thread = thread_index() % group_size;
    FERRULE_UNROLL
    for (int i = 0; i < 4 * Shape.strips; ++i) {
      auto& held = shared_at<Words<T, lanes>>(swizzled(rows + 16 * thread) + i * 16 * group_size);
      const Vector given = convert<f32>(bit_cast<Vec<T, lanes>>(held));
      if (channel < p.channels) held = as_operand(Prologue::apply(&given, operands, {}));
    }
    publish_shared_writes();
    sync_group(warp_index() / 4);
  }

  FERRULE_DEVICE auto prologue_operands(int at) const {
    if constexpr (Same<Prologue, void>) {
      return 0;
    } else {
      return Prologue::by_column(p.operands, at * chunk + thread_index() % 8 * lanes, p.channels);
    }
  }

  FERRULE_DEVICE void free_b(int slot) const {
    if (!p.keeps_b && slot >= 0) tell_free(slot);
  }
  FERRULE_DEVICE void tell_free(int slot) const {
    if (shares_b && lane() < sharers()) arrive_in_block(lane(), b_free()[slot]);
    if (!shares_b && lane() == 0) arrive(b_free()[slot]);
  }

  /// Slots are freed one step late, so that the matrix units always have the next step waiting.
  FERRULE_DEVICE void multiply(Sums& sums, Ring& a, Ring& b, int team, int group_row) const {
    int used_a = -1, used_b = -1;
    const auto free_slots = [&] {
      if (lane() == 0 && used_a >= 0) arrive(a_free()[used_a]);
      free_b(used_b);
    };
    int at = first_copy() % p.chunks;
    auto operands = prologue_operands(at);
    for (int copy = first_copy(); copy < end_copy(); ++copy, a.advance(p.a_slots.value)) {
      const bool is_last_chunk = at == p.chunks.value - 1;
      const Shared own = a_slot(a.slot) + group_row * row_bytes;
      const int channel = at * chunk + thread_index() % 8 * lanes;
      at = is_last_chunk ? 0 : at + 1;
      const auto next_operands = prologue_operands(at);
      wait(a_full()[a.slot], a.phase);
      if constexpr (!Same<Prologue, void>) apply_prologue(own, channel, operands);
      operands = next_operands;

      Matrix line = Matrix::at(own);
      for (int y = 0; y < Shape.shifts_y; ++y, line = line + p.y.dilation * p.x.places.value * row_bytes) {
        FERRULE_UNROLL
        for (int x = 0; x < Shape.shifts_x; ++x, b.advance(p.b_slots.value)) {
          const Matrix left = line + x * p.x.dilation * row_bytes, right = Matrix::at(b_slot(b.slot));
          wait(b_full()[b.slot], p.keeps_b ? 0 : b.phase);
          if (Shape.last_chunk_bytes < row_bytes && is_last_chunk) {
            issue<Shape.last_chunk_bytes>(sums, left, right, used_b >= 0);
          } else {
            issue<row_bytes>(sums, left, right, used_b >= 0);
          }
          if (p.frees_slots) wait_products<1>(), free_slots();
          used_a = x == Shape.shifts_x - 1 && y == Shape.shifts_y - 1 ? a.slot : -1;
          used_b = b.slot;
        }
      }
    }
    if (Shape.teams == 2 && lane() == 0) arrive(turn()[team ^ 1]);
    wait_products<0>();
    FERRULE_UNROLL
    for (auto& strip : sums) pin(strip);
    if (p.frees_slots) free_slots();
  }

  template <int Bytes>
  static FERRULE_DEVICE void issue(Sums& sums, Matrix left, Matrix right, bool adds) {
    begin_products();
    FERRULE_UNROLL
    for (int k = 0; k < Bytes; k += 32) {
      FERRULE_UNROLL
      for (int strip = 0; strip < Shape.strips; ++strip) {
        Wgmma<T, Shape.columns>::multiply(sums[strip], left + (strip * 64 * row_bytes + k), right + k,
                                          adds || k > 0);
      }
    }
    commit_products();
  }

  template <class Strips>
  static FERRULE_DEVICE Vector vector_of(const Strips& sums, int unit, int i) {
    return each_lane<lanes>(
        [&](int e) { return sums[i / 2][2 * unit * lanes + e / 2 * 4 + i % 2 * 2 + e % 2]; });
  }

  // A depthwise convolution first. Each warp filters its 16 rows while the chunk before is multiplied.

  FERRULE_DEVICE void filter(Channels<T> (&sums)[16], Shared slot) const {
    const auto word_at = [](Shared row) { return channels_at<T>(&shared_at<char>(row + 4 * lane())); };
    Shared line = slot + warp_index() * 16 * row_bytes, filters = slot + p.a_copy_bytes;
    FERRULE_ROLL
    for (int y = 0; y < Shape.shifts_y; ++y) {
      const auto weights = each_lane<Shape.shifts_x>([&](int x) { return word_at(filters + x * row_bytes); });
      FERRULE_UNROLL
      for (int place = 0; place < 15 + Shape.shifts_x; ++place) {
        const Channels<T> pixel = word_at(line + place * row_bytes);
        FERRULE_UNROLL
        for (int x = 0; x < Shape.shifts_x; ++x) {
          if (place >= x && place < x + 16)
            sums[place - x] = multiply_add(pixel, weights[x], sums[place - x]);
        }
      }
      line += p.x.places.value * row_bytes, filters += Shape.shifts_x * row_bytes;
    }
  }

  FERRULE_DEVICE void filter_and_multiply(Sums& sums, Ring& a, Ring& b) const {
    const Shared annex = shared_start() + p.annex;
    int used_b = -1;
    for (int at = first_copy(); at < end_copy();
         ++at, a.advance(p.a_slots.value), b.advance(p.b_slots.value)) {
      const int channel = at * chunk + lane() * word_lanes<T>;
      const auto operands = Prologue::by_column(p.operands, channel, p.channels);
      Channels<T> filtered[16] = {};
      wait(a_full()[a.slot], a.phase);
      filter(filtered, a_slot(a.slot));
      sync_warp();
      if (lane() == 0) arrive(a_free()[a.slot]);
      wait_products<0>();
      free_b(used_b);
      FERRULE_UNROLL
      for (int row = 0; row < 16; ++row) {
        const u32 word = as_operand(Prologue::apply(&filtered[row], operands, {}))[0];
        shared_at<u32>(annex + warp_index() * 16 * row_bytes + swizzled(row * row_bytes + 4 * lane())) =
            channel < p.channels ? word : 0;
      }
      publish_shared_writes();
      sync_group(warp_index() / 4);
      wait(b_full()[b.slot], p.keeps_b ? 0 : b.phase);
      issue<row_bytes>(sums, Matrix::at(annex + warp_index() / 4 * 64 * row_bytes),
                       Matrix::at(b_slot(b.slot)), used_b >= 0);
      used_b = b.slot;
    }
    wait_products<0>();
    pin(sums[0]);
    free_b(used_b);
  }

  // A second product. The host has put the depth of its B in the order in which the results lie in registers.

  static FERRULE_DEVICE void keep(Fragments& fragments, int unit, int i, Vec<T, lanes> result) {
    const Vec<u32, 4> words = as_operand(result);
    FERRULE_UNROLL
    for (int w = 0; w < 4; ++w) fragments[2 * unit + w / 2][w % 2 * 2 + i] = words[w];
  }

  FERRULE_DEVICE void multiply_next(const Fragments& left, const int (&rows)[own_rows]) const {
    constexpr int columns = Shape.next_columns;
    const Matrix right = Matrix::at(shared_start() + p.annex);
    f32 sums[1][columns / 2] = {};
    wait(annex_full(), 0);
    begin_products();
    FERRULE_UNROLL
    for (int k = 0; k < 2 * units; ++k)
      Wgmma<T, columns>::multiply_registers(sums[0], left[k],
                                            right + (k / 4 * columns * row_bytes + k % 4 * 32), k > 0);
    commit_products();
    wait_products<0>();
    pin(sums[0]);
    const auto column = [](int unit) { return unit * unit_columns + lane() % 4 * lanes; };
    const auto operands = each_lane<columns / unit_columns>(
        [&](int unit) { return Next::by_column(p.operands, column(unit), columns); });
    FERRULE_UNROLL
    for (int v = 0; v < columns / unit_columns * own_rows; ++v) {
      const int unit = v / own_rows, row = rows[v % own_rows];
      const Vector sum = vector_of(sums, unit, v % own_rows);
      store_where(row >= 0, static_cast<T*>(p.next_out) + row * p.next_pitch + column(unit),
                  Next::apply(&sum, operands[unit], {}));
    }
  }

  // A split sum. A piece is one vector of each lane of a warp. Its owner adds the other blocks' to its own,
  // always in the same order.

  static FERRULE_DEVICE int piece(int warp, int unit, int i) { return (warp * units + unit) * own_rows + i; }
  FERRULE_DEVICE int owner(int piece) const { return piece & ((1 << p.cluster_log2) - 1); }
  /// `distance` counts ranks from the owner's, round the cluster.
  FERRULE_DEVICE Shared inbox(int piece, int distance, int quarter) const {
    const int place = piece - owner(piece) - (piece >> p.cluster_log2) + distance - 1;
    return shared_start() + p.inbox + ((place * lanes / 4 + quarter) * warp_size + lane()) * 16;
  }

  FERRULE_DEVICE void send_sums(const Sums& sums, int warp) const {
    if (p.inbox_overlaps_slots) sync_cluster();
    FERRULE_UNROLL
    for (int v = 0; v < units * own_rows; ++v) {
      const int sent = piece(warp, v / own_rows, v % own_rows), distance = owner(cluster_rank() - sent);
      if (distance == 0) continue;
      const Vector sum = vector_of(sums, v / own_rows, v % own_rows);
      FERRULE_UNROLL
      for (int e = 0; e < lanes; e += 4)
        send(owner(sent), inbox(sent, distance, e / 4),
             bit_cast<Vec<f32, 4>>(Quarter{sum[e], sum[e + 1], sum[e + 2], sum[e + 3]}), inbox_full());
    }
    wait(inbox_full(), 0);
  }

  FERRULE_DEVICE void add_received(Vector& sum, int piece) const {
    FERRULE_ROLL
    for (int distance = 1; distance < 1 << p.cluster_log2; ++distance) {
      FERRULE_UNROLL
      for (int quarter = 0; quarter < lanes / 4; ++quarter) {
        const Quarter part = shared_at<Quarter>(inbox(piece, distance, quarter));
        FERRULE_UNROLL
        for (int e = 0; e < 4; ++e) sum[4 * quarter + e] += part[e];
      }
    }
  }

  template <class Stored>
  FERRULE_DEVICE void store_result(Vec<Stored, lanes> value, int row, int column) const {
    Stored* const out = static_cast<Stored*>(p.out);
    if constexpr (Stores == Lanes::Aligned) {
      store_where(row >= 0 && column < p.columns, out + row * p.out_pitch + column, value);
    } else {
      static_assert(shifts == 1);
      // Through shared memory, so that neighbouring lanes store neighbouring elements.
      const Shared scratch = shared_start() + p.scratch + warp_index() * warp_size * sizeof(value);
      shared_at<Words<Stored, lanes>>(scratch + lane() * sizeof(value)) =
          bit_cast<Words<Stored, lanes>>(value);
      sync_warp();
      constexpr int rows_at_once = warp_size / unit_columns;
      row += lane() / unit_columns - lane() / 4;
      column += lane() % unit_columns - lane() % 4 * lanes;
      const int rows_left = column < p.columns ? p.rows - row : 0;
      const auto own = each_lane<lanes>([&](int i) {
        return shared_at<Bits<Stored>>(scratch + (i * warp_size + lane()) * sizeof(Stored));
      });
      sync_warp();
      Stored* to = out + row * p.out_pitch + column;
      FERRULE_UNROLL
      for (int i = 0; i < lanes; ++i, to += rows_at_once * p.out_pitch)
        store_where(i * rows_at_once < rows_left, to, own[i]);
    }
  }

  const GemmParams& p;
};

}  // namespace ferrule::device
