// Flash attention on mma.sync, for f16, bf16 and TF32.
//
// A block takes `64 * Strips` queries of one head, and walks the keys `Keys` at a time with an online
// softmax. Each of its four warps owns `Strips` strips of 16 queries, whose scores and outputs stay in
// registers.
//
// Shared memory holds the queries, then two stages of keys and values, all copied by cp.async, which fills
// what lies past a sequence or a head with zeros. The one barrier in the loop says both that this stage has
// landed and that everyone has left the other, which is then refilled. Rows are 16 bytes longer than their
// contents, so that the eight rows of an ldmatrix fall in different banks. At the end each warp passes its
// outputs through its own query rows, to write them 16 bytes at a time.
//
// In a fragment, lane 4 g + t holds columns 2 t and 2 t + 1 of rows g and g + 8: the two "halves" below.
#pragma once

#include "region.cuh"
#include "tensor_core.cuh"

namespace ferrule::device {

/// Strides are in elements.
struct AttentionOperand {
  const void* data;
  i64 batch, head, row, column;
};

struct AttentionParams {
  AttentionOperand q, k, v, bias;
  void* out;
  i64 heads, heads_for_each_key_head, queries, keys;
  f64 scale;
};

enum class BiasForm { None, ByKey, Full };

template <class T, class Bias, BiasForm Form, int HeadSize, int ValueSize, int Strips, int Keys, bool Causal,
          bool ZeroMaskedRows, bool Strict>
class FlashAttention {
  static constexpr int warps = 4;
  static constexpr int threads = warps * warp_size;
  static constexpr int block_queries = warps * Strips * 16;
  static constexpr int chunk = 16 / sizeof(T);
  /// An mma sums over 32 bytes.
  static constexpr int depth_steps = (HeadSize + 2 * chunk - 1) / (2 * chunk);
  static constexpr int value_tiles = (ValueSize + 15) / 16 * 2;
  static constexpr int key_chunks = 2 * depth_steps;
  static constexpr int value_chunks = value_tiles * 8 / chunk;
  static constexpr int pitch = 16 * (key_chunks > value_chunks ? key_chunks : value_chunks) + 16;
  static constexpr bool queries_fit_registers = Strips * depth_steps <= 8;
  static constexpr f32 log2e = 1.44269504F;

  using Fragment = Vec<u32, 4>;
  using Tile = Vec<f32, 4>;

 public:
  explicit FERRULE_DEVICE FlashAttention(const AttentionParams& params) : p(params) {
    const u32 blocks = (u32(p.queries) + block_queries - 1) / block_queries;
    // Under a causal mask the last queries have the most work, so they start first.
    first_query = (blocks - 1 - block_index() % blocks) * block_queries;
    head = block_index() / blocks % u32(p.heads);
    batch = block_index() / blocks / u32(p.heads);
  }

  FERRULE_DEVICE void run() {
    allow_next_kernel();
    const int last_visible = min(first_query + block_queries, queries()) - 1 + keys() - queries();
    const int end = Causal ? min(keys(), last_visible + 1) : keys();
    wait_for_previous_kernel();
    copy_rows<block_queries, key_chunks, HeadSize>(shared_memory(), p.q, head, first_query, queries());
    copy_stage(0);

    for (int first_key = 0; first_key < end; first_key += Keys) {
      wait_copies<0>();
      sync_threads();
      if (first_key + Keys < end) copy_stage(first_key + Keys);
      Tile scores[Strips][Keys / 8] = {};
      compute_scores(first_key, scores);
      bias_and_mask(first_key, scores);
      update_softmax(scores);
      accumulate_values(stage(first_key) + Keys * pitch, scores);
      if constexpr (Strict) {
        // The tensor cores took the weights in 16 bits. This adds what that rounded away.
        each_score(first_key, scores, [](f32& w, int, int) { w -= convert<f32>(convert<T>(w)); });
        accumulate_values(stage(first_key) + Keys * pitch, scores);
      }
    }
    if (end <= 0) {
      wait_copies<0>();
      sync_threads();
    }
    write_outputs();
  }

 private:
  FERRULE_DEVICE int queries() const { return int(p.queries); }
  FERRULE_DEVICE int keys() const { return int(p.keys); }
  static FERRULE_DEVICE int lane() { return thread_index() % warp_size; }
  static FERRULE_DEVICE int warp_row() { return thread_index() / warp_size * Strips * 16; }
  static FERRULE_DEVICE f32 minus_infinity() { return from_bits<f32>(0xff800000); }
  static FERRULE_DEVICE char* stage(int first_key) {
    return shared_memory() + (block_queries + first_key / Keys % 2 * 2 * Keys) * pitch;
  }
  FERRULE_DEVICE int query_of(int strip, int half) const {
    return first_query + warp_row() + 16 * strip + 8 * half + lane() / 4;
  }

  template <int Rows, int Chunks, int Columns>
  FERRULE_DEVICE void copy_rows(char* to, const AttentionOperand& from, int of_head, int first,
                                int limit) const {
    const T* rows =
        static_cast<const T*>(from.data) + batch * from.batch + of_head * from.head + first * from.row;
    FERRULE_UNROLL
    for (int i = 0; i < (Rows * Chunks + threads - 1) / threads; ++i) {
      const u32 piece = i * threads + thread_index();
      const int row = piece / Chunks, column = piece % Chunks * chunk;
      if (Rows * Chunks % threads != 0 && row >= Rows) break;
      const bool valid = first + row < limit && column < Columns;
      copy_async_16(to + row * pitch + column * sizeof(T), rows + row * from.row + column, valid);
    }
  }

  FERRULE_DEVICE void copy_stage(int first_key) const {
    const int key_head = head / u32(p.heads_for_each_key_head);
    copy_rows<Keys, key_chunks, HeadSize>(stage(first_key), p.k, key_head, first_key, keys());
    copy_rows<Keys, value_chunks, ValueSize>(stage(first_key) + Keys * pitch, p.v, key_head, first_key,
                                             keys());
    commit_copies();
  }

  /// The tensor cores would truncate an f32.
  static FERRULE_DEVICE Fragment rounded(Fragment words) {
    if constexpr (Same<T, f32>) return each_lane<4>([&](int i) { return to_tf32(from_bits<f32>(words[i])); });
    return words;
  }

  FERRULE_DEVICE void compute_scores(int first_key, Tile (&scores)[Strips][Keys / 8]) {
    const char* query_rows = shared_memory() + (warp_row() + lane() % 16) * pitch + lane() / 16 * 16;
    const char* key_rows = stage(first_key) + (lane() / 16 * 8 + lane() % 8) * pitch + lane() / 8 % 2 * 16;
    FERRULE_UNROLL
    for (int step = 0; step < depth_steps; ++step) {
      Fragment(&q)[Strips] = query_fragments[queries_fit_registers ? step : 0];
      if (!queries_fit_registers || first_key == 0) {
        FERRULE_UNROLL
        for (int strip = 0; strip < Strips; ++strip) {
          q[strip] = rounded(load_matrices(query_rows + 16 * strip * pitch + 32 * step));
        }
      }
      FERRULE_UNROLL
      for (int tile = 0; tile < Keys / 8; tile += 2) {
        const Fragment k = rounded(load_matrices(key_rows + 8 * tile * pitch + 32 * step));
        FERRULE_UNROLL
        for (int strip = 0; strip < Strips; ++strip) {
          mma<T>(scores[strip][tile], q[strip], k[0], k[1]);
          mma<T>(scores[strip][tile + 1], q[strip], k[2], k[3]);
        }
      }
    }
  }

  /// Calls `visit(score, query, key)` for each of this thread's scores.
  template <class Visit>
  FERRULE_DEVICE void each_score(int first_key, Tile (&scores)[Strips][Keys / 8], Visit visit) const {
    FERRULE_UNROLL
    for (int i = 0; i < Strips * Keys / 2; ++i) {
      const int strip = i / 4 % Strips, tile = i / 4 / Strips;
      visit(scores[strip][tile][i % 4], query_of(strip, i / 2 % 2),
            first_key + 8 * tile + lane() % 4 * 2 + i % 2);
    }
  }

  /// Without a bias, the scale is left to the exponential.
  FERRULE_DEVICE void bias_and_mask(int first_key, Tile (&scores)[Strips][Keys / 8]) const {
    const bool is_whole = first_key + Keys <= keys();
    if constexpr (Form != BiasForm::None) {
      const Bias* bias = static_cast<const Bias*>(p.bias.data) + batch * p.bias.batch + head * p.bias.head;
      const auto add_bias = [&](f32& score, int query, int key) {
        const i64 at =
            Form == BiasForm::Full ? min(query, queries() - 1) * p.bias.row + key * p.bias.column : key;
        score = score * f32(p.scale) + convert<f32>(bias[at]);
      };
      if (is_whole) {
        each_score(first_key, scores, add_bias);
      } else {
        each_score(first_key, scores,
                   [&](f32& score, int query, int key) { add_bias(score, query, min(key, keys() - 1)); });
      }
    }
    const int lead = keys() - queries();
    if (is_whole && !(Causal && first_key + Keys - 1 > first_query + warp_row() + lead)) return;
    each_score(first_key, scores, [&](f32& score, int query, int key) {
      if (key >= keys() || (Causal && key > query + lead)) score = minus_infinity();
    });
  }

  /// exp(score - top), where the scores are as `bias_and_mask` leaves them.
  FERRULE_DEVICE f32 weight(f32 score, f32 top) const {
    // A bias may be the lowest float, which must meet its like before it is scaled.
    if constexpr (Form != BiasForm::None) return fast_exp2((score - top) * log2e);
    const f32 factor = f32(p.scale) * log2e;
    return fast_exp2(score * factor - top * factor);
  }

  /// Turns scores into weights, and rescales what was summed under the earlier maximum.
  FERRULE_DEVICE void update_softmax(Tile (&scores)[Strips][Keys / 8]) {
    FERRULE_UNROLL
    for (int row = 0; row < 2 * Strips; ++row) {
      const int strip = row / 2, first = row % 2 * 2;
      f32 top = tops[row];
      FERRULE_UNROLL
      for (int i = 0; i < Keys / 4; ++i) top = math::max(top, scores[strip][i / 2][first + i % 2]);
      top = math::max(top, shuffle_xor(top, 1));
      top = math::max(top, shuffle_xor(top, 2));
      const f32 finite_top = top == minus_infinity() ? 0 : top;
      const f32 decay = top == tops[row] ? 1 : weight(tops[row], finite_top);
      tops[row] = top;

      f32 sum = 0;
      FERRULE_UNROLL
      for (int i = 0; i < Keys / 4; ++i) {
        f32& score = scores[strip][i / 2][first + i % 2];
        score = weight(score, finite_top);
        sum += score;
      }
      sums[row] = sums[row] * decay + sum;
      FERRULE_UNROLL
      for (int i = 0; i < 2 * value_tiles; ++i) outputs[strip][i / 2][first + i % 2] *= decay;
    }
  }

  static FERRULE_DEVICE u32 packed(f32 low, f32 high) requires Narrow<T> {
    return bit_cast<u32>(convert<T>(Vec<f32, 2>{low, high}));
  }

  FERRULE_DEVICE void accumulate_values(const char* values,
                                        const Tile (&weights)[Strips][Keys / 8]) requires Narrow<T> {
    const char* value_rows = values + lane() % 16 * pitch + lane() / 16 * 16;
    FERRULE_UNROLL
    for (int step = 0; step < Keys / 16; ++step) {
      Fragment w[Strips];
      FERRULE_UNROLL
      for (int strip = 0; strip < Strips; ++strip) {
        const Tile left = weights[strip][2 * step], right = weights[strip][2 * step + 1];
        w[strip] = {packed(left[0], left[1]), packed(left[2], left[3]), packed(right[0], right[1]),
                    packed(right[2], right[3])};
      }
      FERRULE_UNROLL
      for (int tile = 0; tile < value_tiles; tile += 2) {
        const Fragment v = load_matrices_transposed(value_rows + 16 * step * pitch + 16 * tile);
        FERRULE_UNROLL
        for (int strip = 0; strip < Strips; ++strip) {
          mma<T>(outputs[strip][tile], w[strip], v[0], v[1]);
          mma<T>(outputs[strip][tile + 1], w[strip], v[2], v[3]);
        }
      }
    }
  }

  /// A TF32 mma wants keys t and t + 4 where this thread holds 2 t and 2 t + 1. A sum has no order, so the
  /// values are read in the order that the weights have.
  FERRULE_DEVICE void accumulate_values(const char* values,
                                        const Tile (&weights)[Strips][Keys / 8]) requires Real<T> {
    const f32* value_rows = reinterpret_cast<const f32*>(values + lane() % 4 * 2 * pitch) + lane() / 4;
    FERRULE_UNROLL
    for (int step = 0; step < Keys / 8; ++step) {
      Fragment w[Strips];
      FERRULE_UNROLL
      for (int strip = 0; strip < Strips; ++strip) {
        const Tile held = weights[strip][step];
        w[strip] = {to_tf32(held[0]), to_tf32(held[2]), to_tf32(held[1]), to_tf32(held[3])};
      }
      FERRULE_UNROLL
      for (int tile = 0; tile < value_tiles; ++tile) {
        const f32* column = value_rows + 8 * step * (pitch / 4) + 8 * tile;
        const u32 even = to_tf32(column[0]), odd = to_tf32(column[pitch / 4]);
        FERRULE_UNROLL
        for (int strip = 0; strip < Strips; ++strip) mma<T>(outputs[strip][tile], w[strip], even, odd);
      }
    }
  }

  FERRULE_DEVICE void write_outputs() const {
    char* rows = shared_memory() + warp_row() * pitch;
    sync_warp();
    FERRULE_UNROLL
    for (int row = 0; row < 2 * Strips; ++row) {
      f32 sum = sums[row] + shuffle_xor(sums[row], 1);
      sum += shuffle_xor(sum, 2);
      const f32 factor = ZeroMaskedRows && sum == 0 ? 0 : fast_reciprocal(sum);
      T* pairs = reinterpret_cast<T*>(rows + (8 * row + lane() / 4) * pitch) + lane() % 4 * 2;
      FERRULE_UNROLL
      for (int tile = 0; tile < value_tiles; ++tile) {
        const Tile sums_of_values = outputs[row / 2][tile];
        const Vec<f32, 2> pair = {sums_of_values[row % 2 * 2] * factor,
                                  sums_of_values[row % 2 * 2 + 1] * factor};
        store(pairs + 8 * tile, convert<T>(pair));
      }
    }
    sync_warp();

    constexpr int chunks = ValueSize / chunk;
    FERRULE_UNROLL
    for (int i = 0; i < (16 * Strips * chunks + warp_size - 1) / warp_size; ++i) {
      const u32 piece = i * warp_size + lane();
      const int row = piece / chunks, column = piece % chunks * chunk;
      const int query = first_query + warp_row() + row;
      if (row >= 16 * Strips || query >= queries()) break;
      T* out = static_cast<T*>(p.out) + ((batch * p.queries + query) * p.heads + head) * ValueSize;
      store(out + column, load<chunk>(reinterpret_cast<const T*>(rows + row * pitch) + column));
    }
  }

  const AttentionParams& p;
  int batch, head, first_query;
  Fragment query_fragments[queries_fit_registers ? depth_steps : 1][Strips];
  /// For each half of each strip: the largest score so far, and this thread's share of the sum of weights.
  Vec<f32, 2 * Strips> tops = splat<2 * Strips>(minus_infinity());
  Vec<f32, 2 * Strips> sums = {};
  Tile outputs[Strips][value_tiles] = {};
};

}  // namespace ferrule::device
