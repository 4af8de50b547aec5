// Flash attention on wgmma, for f16, bf16 and TF32.
//
// Blocks stay, and take item after item. One warp copies an item's queries, then its keys and values in turn,
// into a ring of slots that all groups read. Each group has 64 queries, whose scores and outputs stay in
// registers. The groups drift apart by themselves, so that one's exponentials overlap another's products.
//
// Another warp runs ahead over the bias. It leaves out the keys at the end that a padding mask hides, and
// says which slots have no bias to add.
#pragma once

#include "region.cuh"
#include "wgmma.cuh"
#include "wgmma_attention_params.cuh"

namespace ferrule::device {

/// `Bias` is void if there is none.
template <class T, class Bias, AttentionShape Shape>
class WgmmaAttention {
  static constexpr int keys = Shape.keys(), slots = Shape.slots(), query_slots = Shape.query_slots();
  static constexpr int columns = Shape.chunk() * Shape.value_chunks();
  static constexpr int turned_slots = Shape.turned_slots(), first_turned = slots + query_slots;
  static constexpr int consumer_warps = 4 * Shape.groups;
  static constexpr int producer_registers = Shape.groups == 3 ? 32 : Shape.turns_values() ? 56 : 40;
  static constexpr bool has_bias = !Same<Bias, void>;
  /// Each lane publishes the bias that it has stored.
  static constexpr int noting_lanes = has_bias ? warp_size : 1;

  /// Exporters mask with -10,000 or less. Beside a key with an ordinary bias, such a one has no weight.
  static constexpr f32 dead_bias = -9000, ordinary_bias = -1000;

  using Scores = f32[keys / 2];
  using Outputs = f32[columns / 2];

  struct Item {
    int batch, head, first_query;
  };

  /// Of the thread's two rows: the largest score so far, and this thread's share of the sum of weights.
  struct Totals {
    f32 top[2], sum[2];
  };

 public:
  explicit FERRULE_DEVICE WgmmaAttention(const WgmmaAttentionParams& params) : p(params) {}

  FERRULE_DEVICE void run() {
    allow_next_kernel();
    if (thread_index() < first_turned + turned_slots) {
      initialize(full()[thread_index()], 1 + (thread_index() < first_turned ? noting_lanes : 1));
      initialize(noted()[thread_index()], 1);
      initialize(free()[thread_index()], consumer_warps);
      publish_barriers();
    }
    sync_threads();
    const int warp = warp_index();
    if (warp < consumer_warps) {
      if constexpr (Shape.groups > 1)
        raise_registers<Shape.groups == 2 ? (504 - producer_registers) / 2 : 160>();
      consume(warp);
    } else {
      if constexpr (Shape.groups > 1) lower_registers<producer_registers>();
      if (warp == consumer_warps && elect_one()) copy_rows();
      if (warp == consumer_warps + 1) write_notes();
      if constexpr (Shape.turns_values()) {
        if (warp >= consumer_warps + 2) turn_values();
      }
    }
  }

 private:
  // Shared memory. Among the barriers and the notes, the ring's slots come first, then the queries', and last
  // those of transposed values.

  static FERRULE_DEVICE Barrier full() { return {shared_start()}; }
  static FERRULE_DEVICE Barrier free() { return full()[16]; }
  /// Tells the copying warp that the note of an item's queries is there.
  static FERRULE_DEVICE Barrier noted() { return free()[16]; }
  /// For queries, where their keys end. For keys, whether they have a bias. For values, whether they are the
  /// block's last.
  static FERRULE_DEVICE int& note(int slot) { return shared_at<int>(noted()[16].address + 4 * slot); }
  static FERRULE_DEVICE Shared bias_of(int slot) { return shared_start() + Shape.header_bytes + 512 * slot; }
  static FERRULE_DEVICE Shared queries_in(int slot) {
    return bias_of(Shape.most_slots) + slot * Shape.query_bytes();
  }
  static FERRULE_DEVICE Shared turned_in(int slot) {
    return queries_in(query_slots) + slot * Shape.slot_bytes();
  }
  static FERRULE_DEVICE Shared rows_in(int slot) { return turned_in(turned_slots + slot); }

  static FERRULE_DEVICE int lane() { return thread_index() % warp_size; }
  static FERRULE_DEVICE f32 minus_infinity() { return from_bits<f32>(0xff800000); }

  /// Under a causal mask the last queries have the most work, so they come first.
  FERRULE_DEVICE Item item_at(int index) const {
    const int head = index / p.query_blocks;
    return {head / p.heads, head % p.heads,
            (p.query_blocks.value - 1 - index % p.query_blocks) * Shape.queries()};
  }

  // The producers.

  /// Past the end it repeats the last, so that no branch keeps loads apart.
  FERRULE_DEVICE f32 bias_at(Item item, int key) const {
    if constexpr (has_bias) {
      const Bias* row =
          static_cast<const Bias*>(p.bias) + item.batch * p.bias_batch + item.head * p.bias_head;
      return convert<f32>(row[min(key, p.keys - 1)]);
    }
    return 0;
  }

  FERRULE_DEVICE int end_of_keys(Item item) const {
    int end = p.keys;
    if constexpr (has_bias) {
      // Small problems wait for these loads, and their warps have registers to spare.
      constexpr int at_once = Shape.groups == 1 ? 16 : 4;
      int last = 0;
      bool has_ordinary = false;
      for (int first = lane(); first < p.keys; first += at_once * warp_size) {
        const auto biases = each_lane<at_once>([&](int i) { return bias_at(item, first + i * warp_size); });
        FERRULE_UNROLL
        for (int i = 0; i < at_once; ++i) {
          has_ordinary |= biases[i] > ordinary_bias;
          if (!(biases[i] <= dead_bias)) last = min(first + i * warp_size, p.keys - 1);
        }
      }
      FERRULE_UNROLL
      for (int mask = 1; mask < warp_size; mask *= 2) last = max(last, shuffle_xor(last, mask));
      if (warp_any(has_ordinary)) end = last + 1;
    }
    if constexpr (Shape.is_causal) end = min(end, item.first_query + Shape.queries() + p.keys - p.queries);
    return max(end, 1);
  }

  /// The bias is stored over the scale, so that it adds to raw scores.
  FERRULE_DEVICE bool store_bias(Item item, int first_key, int slot) const {
    bool is_needed = false;
    const auto biases =
        each_lane<keys / warp_size>([&](int i) { return bias_at(item, first_key + i * warp_size + lane()); });
    FERRULE_UNROLL
    for (int i = 0; has_bias && i < keys / warp_size; ++i) {
      shared_at<f32>(bias_of(slot) + 4 * (i * warp_size + lane())) =
          biases[i] == minus_infinity() ? biases[i] : math::max(biases[i] * fast_reciprocal(p.scale), -3e38F);
      is_needed |= biases[i] != 0;
    }
    return has_bias && warp_any(is_needed);
  }

  FERRULE_DEVICE void write_notes() const {
    const auto publish = [](int slot, int its_note) {
      sync_warp();
      if (lane() == 0) note(slot) = its_note;
      if (lane() < noting_lanes) arrive(full()[slot]);
      if (lane() == 0 && slot >= slots) arrive(noted()[slot]);
    };
    if constexpr (has_bias) wait_for_previous_kernel();
    Ring ring, query_ring;
    for (int index = block_index(); index < p.items;
         index += block_count(), query_ring.advance(query_slots)) {
      const Item item = item_at(index);
      const int end = end_of_keys(item);
      wait(free()[slots + query_ring.slot], query_ring.phase ^ 1);
      publish(slots + query_ring.slot, end);
      for (int half = 0; half / 2 * keys < end; ++half, ring.advance(slots)) {
        wait(free()[ring.slot], ring.phase ^ 1);
        const int key = half / 2 * keys;
        publish(ring.slot, half % 2 == 0 ? store_bias(item, key, ring.slot)
                                         : key + keys >= end && index + block_count() >= p.items);
      }
    }
  }

  static FERRULE_DEVICE void fill(int slot, u32 phase, Shared to, const TensorMap& map, int chunks, int rows,
                                  Vec<i32, 4> at) {
    wait(free()[slot], phase ^ 1);
    arrive_and_announce(full()[slot], chunks * rows * row_bytes);
    for (int i = 0; i < chunks; ++i, at[0] += Shape.chunk())
      copy_box(to + i * rows * row_bytes, map, at, full()[slot]);
  }

  FERRULE_DEVICE void copy_rows() const {
    prefetch(p.q), prefetch(p.k), prefetch(p.v);
    wait_for_previous_kernel();
    Ring ring, query_ring;
    for (int index = block_index(); index < p.items;
         index += block_count(), query_ring.advance(query_slots)) {
      const Item item = item_at(index);
      const int key_head = item.head / p.heads_for_each_key_head, own = slots + query_ring.slot;
      fill(own, query_ring.phase, queries_in(query_ring.slot), p.q, Shape.head_chunks(), Shape.queries(),
           {0, item.first_query, item.head, item.batch});
      wait(noted()[own], query_ring.phase);
      for (int key = 0, end = note(own); key < end; key += keys) {
        const Vec<i32, 4> at = {0, key, key_head, item.batch};
        fill(ring.slot, ring.phase, rows_in(ring.slot), p.k, Shape.head_chunks(), keys, at);
        ring.advance(slots);
        fill(ring.slot, ring.phase, rows_in(ring.slot), p.v, Shape.value_chunks(), keys, at);
        ring.advance(slots);
      }
    }
  }

  /// Each thread turns squares of 4 keys by 4 columns, so chosen that neither side meets a bank conflict. Of
  /// each 8 keys the even ones come first, as a thread's weights do in a fragment.
  static FERRULE_DEVICE void turn_values() {
    const int quad = lane() % 8, piece = (quad & 6) ^ thread_index() % 64 / 8;
    Ring ring = {1}, turned;
    for (bool is_last = false; !is_last;
         ring.advance(slots), ring.advance(slots), turned.advance(turned_slots)) {
      wait(full()[ring.slot], ring.phase);
      wait(free()[first_turned + turned.slot], turned.phase ^ 1);
      is_last = note(ring.slot);
      FERRULE_ROLL
      for (int square = 0; square < keys / 32 * Shape.value_chunks(); ++square) {
        const int key_chunk = square % (keys / 32), chunk = square / (keys / 32);
        const Shared from =
            rows_in(ring.slot) + (chunk * keys + 32 * key_chunk + quad / 2 * 8 + quad % 2) * row_bytes;
        const Shared to = turned_in(turned.slot) + (key_chunk * columns + 32 * chunk + 4 * piece) * row_bytes;
        const auto rows = each_lane<4>(
            [&](int i) { return shared_at<Vec<u32, 4>>(swizzled(from + 2 * i * row_bytes + 16 * piece)); });
        FERRULE_UNROLL
        for (int j = 0; j < 4; ++j)
          shared_at<Vec<u32, 4>>(swizzled(to + j * row_bytes + 16 * quad)) = {rows[0][j], rows[1][j],
                                                                              rows[2][j], rows[3][j]};
      }
      publish_shared_writes();
      sync_warp();
      if (lane() == 0) arrive(full()[first_turned + turned.slot]);
      if (lane() < consumer_warps / 2) arrive(free()[ring.slot]);
    }
  }

  // The consumers. Element i of a thread's sums is in its row i / 2 % 2.

  static FERRULE_DEVICE void release(int slot) {
    sync_warp();
    if (lane() == 0) arrive(free()[slot]);
  }

  FERRULE_DEVICE void consume(int warp) const {
    Ring ring, query_ring, turned;
    for (int index = block_index(); index < p.items;
         index += block_count(), query_ring.advance(query_slots)) {
      const Item item = item_at(index);
      const int warp_query = item.first_query + 16 * warp;
      wait(full()[slots + query_ring.slot], query_ring.phase);
      const int end = shuffle(note(slots + query_ring.slot), 0);
      const Matrix queries = Matrix::at(queries_in(query_ring.slot) + warp / 4 * 64 * row_bytes);
      Totals totals = {{minus_infinity(), minus_infinity()}, {0, 0}};
      Outputs outputs = {};
      for (int key = 0; key < end; key += keys) {
        Scores scores;
        wait(full()[ring.slot], ring.phase);
        compute_scores(scores, queries, Matrix::at(rows_in(ring.slot)));
        if (has_bias && note(ring.slot)) add_bias(scores, bias_of(ring.slot));
        release(ring.slot);
        if (key + keys >= end) release(slots + query_ring.slot);
        ring.advance(slots);

        mask(scores, key, warp_query);
        update_softmax(scores, outputs, totals);
        if constexpr (Shape.turns_values()) {
          wait(full()[first_turned + turned.slot], turned.phase);
          accumulate_values(outputs, scores, Matrix::at(turned_in(turned.slot)));
          release(first_turned + turned.slot);
          turned.advance(turned_slots);
        } else {
          wait(full()[ring.slot], ring.phase);
          accumulate_values(outputs, scores, Matrix::at(rows_in(ring.slot), keys * row_bytes));
          release(ring.slot);
        }
        ring.advance(slots);
      }
      write_outputs(outputs, totals, item, warp_query + lane() / 4);
    }
  }

  static FERRULE_DEVICE void compute_scores(Scores& scores, Matrix queries, Matrix rows) {
    begin_products();
    FERRULE_UNROLL
    for (int k = 0; k < Shape.head_size; k += 32 / sizeof(T)) {
      const int chunk = k / Shape.chunk() * row_bytes, within = k % Shape.chunk() * sizeof(T);
      Wgmma<T, keys>::multiply(scores, queries + (chunk * Shape.queries() + within),
                               rows + (chunk * keys + within), k > 0);
    }
    commit_products();
    wait_products<0>();
    pin(scores);
  }

  static FERRULE_DEVICE void add_bias(Scores& scores, Shared bias) {
    FERRULE_UNROLL
    for (int j = 0; j < keys / 8; ++j) {
      const Vec<f32, 2> pair = shared_at<Vec<f32, 2>>(bias + (8 * j + lane() % 4 * 2) * sizeof(f32));
      FERRULE_UNROLL
      for (int i = 0; i < 4; ++i) scores[4 * j + i] += pair[i % 2];
    }
  }

  FERRULE_DEVICE void mask(Scores& scores, int first_key, int warp_query) const {
    const auto end_for = [&](int query) {
      return Shape.is_causal ? min(query + 1 + p.keys - p.queries, p.keys) : p.keys;
    };
    if (first_key + keys <= end_for(warp_query)) return;
    FERRULE_UNROLL
    for (int i = 0; i < keys / 2; ++i) {
      const int visible = end_for(warp_query + lane() / 4 + i / 2 % 2 * 8) - first_key - lane() % 4 * 2;
      if (i / 4 * 8 + i % 2 >= visible) scores[i] = minus_infinity();
    }
  }

  /// Turns scores into weights, and rescales what was summed under the earlier maximum.
  FERRULE_DEVICE void update_softmax(Scores& scores, Outputs& outputs, Totals& totals) const {
    const f32 factor = p.scale * 1.44269504F;
    FERRULE_UNROLL
    for (int row = 0; row < 2; ++row) {
      Vec<f32, 2> tops = splat<2>(totals.top[row]), sums = {};
      FERRULE_UNROLL
      for (int i = 0; i < keys / 4; ++i)
        tops[i % 2] = math::max(tops[i % 2], scores[i / 2 * 4 + 2 * row + i % 2]);
      f32 top = math::max(tops[0], tops[1]);
      top = math::max(top, shuffle_xor(top, 1));
      top = math::max(top, shuffle_xor(top, 2));
      const f32 finite_top = top == minus_infinity() ? 0 : top;
      const f32 decay = fast_exp2((totals.top[row] - finite_top) * factor);
      FERRULE_UNROLL
      for (int i = 0; i < keys / 4; ++i) {
        f32& score = scores[i / 2 * 4 + 2 * row + i % 2];
        // A bias may be the lowest float, which must meet its like before it is scaled.
        score = fast_exp2(has_bias ? (score - finite_top) * factor : score * factor - finite_top * factor);
        sums[i % 2] += score;
      }
      totals.top[row] = top;
      totals.sum[row] = totals.sum[row] * decay + (sums[0] + sums[1]);
      FERRULE_UNROLL
      for (int i = 0; i < columns / 4; ++i) outputs[i / 2 * 4 + 2 * row + i % 2] *= decay;
    }
  }

  static FERRULE_DEVICE u32 packed(f32 low, f32 high) {
    return bit_cast<u32>(convert<T>(Vec<f32, 2>{low, high}));
  }

  static FERRULE_DEVICE void accumulate_values(Outputs& outputs, const Scores& weights, Matrix values) {
    constexpr int steps = keys * sizeof(T) / 32;
    Vec<u32, 4> fragments[steps];
    FERRULE_UNROLL
    for (int i = 0; i < 4 * steps; ++i) {
      if constexpr (Shape.turns_values()) {
        // Half of the last place rounds a weight, which the matrix units then cut short.
        fragments[i / 4][i % 2 * 2 + i / 2 % 2] = bit_cast<u32>(weights[i]) + 0x1000;
      } else {
        fragments[i / 4][i % 4] = packed(weights[2 * i], weights[2 * i + 1]);
      }
    }
    pin(outputs);
    begin_products();
    FERRULE_UNROLL
    for (int k = 0; k < steps; ++k) {
      if constexpr (Shape.turns_values()) {
        Wgmma<T, columns>::multiply_registers(outputs, fragments[k],
                                              values + (k / 4 * columns * row_bytes + k % 4 * 32), true);
      } else {
        Wgmma<T, columns>::multiply_transposed(outputs, fragments[k], values + k * 16 * row_bytes, true);
      }
    }
    commit_products();
    wait_products<0>();
    pin(outputs);
  }

  FERRULE_DEVICE void write_outputs(const Outputs& outputs, const Totals& totals, Item item,
                                    int query) const {
    FERRULE_UNROLL
    for (int row = 0; row < 2; ++row, query += 8) {
      f32 sum = totals.sum[row] + shuffle_xor(totals.sum[row], 1);
      sum += shuffle_xor(sum, 2);
      const f32 factor = Shape.zeroes_masked_rows && sum == 0 ? 0 : fast_reciprocal(sum);
      T* out = static_cast<T*>(p.out) +
               ((i64(item.batch) * p.queries + query) * p.heads.value + item.head) * Shape.value_size;
      const auto write = [&](int column, auto value) {
        store_where(query < p.queries && column < Shape.value_size, out + column, value);
      };
      FERRULE_UNROLL
      for (int first = 0; first < Shape.value_size; first += 32 / sizeof(T)) {
        const f32* own = outputs + first / 2 + 2 * row;
        if constexpr (Same<T, f32>) {
          write(first + lane() % 4 * 2, Vec<f32, 2>{own[0] * factor, own[1] * factor});
        } else {
          // Neighbouring lanes trade pairs, so that a quad stores whole sectors of 32 bytes.
          const bool is_odd = lane() % 2;
          const u32 left = packed(own[0] * factor, own[1] * factor),
                    right = packed(own[4] * factor, own[5] * factor);
          const u32 other = shuffle_xor(is_odd ? left : right, 1);
          write(first + is_odd * 8 + lane() % 4 / 2 * 4,
                Vec<u32, 2>{is_odd ? other : left, is_odd ? right : other});
        }
      }
    }
  }

  const WgmmaAttentionParams& p;
};

}  // namespace ferrule::device
