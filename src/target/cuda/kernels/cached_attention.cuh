// Attention of one new token on a cache whose length is in device memory, so the grid never depends on it.
//
// A cluster of `Splits` blocks takes `Sharers` queries of one key head. A team of lanes holds one key or
// value, 16 bytes to a lane, and the cluster's teams take the keys in turn, each with a running softmax of
// its own. Their totals merge through shuffles, then through shared memory, and last across the cluster,
// always in one order.
//
// The new key and value stay in registers, and nobody uses what their place in the cache holds. So the one
// team that writes them needs no barrier.
#pragma once

#include "region.cuh"

namespace ferrule::device {

template <class T>
struct CachedAttentionParams {
  const T *heads, *keys, *values;
  const i64* lengths;
  const f32 *turns, *bias;
  T *out, *new_keys, *new_values;
  Fault* fault;
  i64 capacity;
  f64 scale;
};

/// `BiasHeads` is 0 without a bias.
template <class T, int Threads, int Heads, int KeyHeads, int Size, int Sharers, int Splits, int BiasHeads,
          bool Rotary, bool ZeroMaskedRows>
class CachedAttention {
  static constexpr int chunk = 16 / sizeof(T);
  static constexpr int chunks = Size / chunk;
  static constexpr int team_size = chunks > 16 ? 32 : (chunks > 8 ? 16 : (chunks > 4 ? 8 : 4));
  static constexpr int teams = Splits * Threads / team_size;
  static constexpr int warps = Threads / warp_size;
  /// The keys that a team loads at once. Over a whole card, that many bytes in flight hide memory's latency.
  static constexpr int depth = 4;

  using Stored = Vec<T, chunk>;
  using Packed = Words<T, chunk>;
  using Wide = Vec<f32, chunk>;

  /// Of some keys: the largest score, the sum of the weights relative to that, and the weighted values.
  template <class Mixed>
  struct Totals {
    f32 top, sum;
    Mixed mixed;
  };
  /// Shared memory has these for each warp and then for the block, and within that for each sharer.
  using HeadTotals = Totals<f32[Size]>;

 public:
  explicit FERRULE_DEVICE CachedAttention(const CachedAttentionParams<T>& params) : p(params) {
    const u32 cluster = block_index() / Splits;
    row = cluster / (Heads / Sharers);
    first_head = cluster % (Heads / Sharers) * Sharers;
  }

  FERRULE_DEVICE void run() {
    allow_next_kernel();
    const int key_head = first_head / (Heads / KeyHeads);
    const i64 start = (i64(row) * KeyHeads + key_head) * p.capacity * Size + column();
    // The first turn of keys is fetched whether they count or not, so that it need not wait for the length.
    for (int key = team(); key < min(depth * teams, p.capacity) && has_column(); key += teams)
      prefetch_line(p.keys + start + key * Size), prefetch_line(p.values + start + key * Size);
    wait_for_previous_kernel();
    const i64 length = p.lengths[row];
    Packed keys[depth], values[depth];
    const auto fetch = [&](int first, i64 end) {
      FERRULE_UNROLL
      for (int i = 0; i < depth; ++i) {
        const int key = first + i * teams;
        keys[i] = load_words_if<chunk>(key < end && has_column(), p.keys + start + i64(key) * Size);
        values[i] = load_words_if<chunk>(key < end && has_column(), p.values + start + i64(key) * Size);
      }
    };
    fetch(team(), p.capacity);
    const auto new_key = bit_cast<Packed>(convert<T>(turned(Heads + key_head)));
    const auto new_value = bit_cast<Packed>(read_head(Heads + KeyHeads + key_head, column()));
    FERRULE_UNROLL
    for (int s = 0; s < Sharers; ++s)
      queries[s] = turned(first_head + s), totals[s] = {minus_infinity(), 0, {}};

    const int place = Indexing<int>::lookup(length, p.capacity, true, p.fault);
    // A warp leaves the loop as one, for the sake of its shuffles.
    const int teams_before_in_warp = thread_index() % warp_size / team_size;
    for (int first = team(); first - teams_before_in_warp <= place; first += depth * teams) {
      if (first != team()) fetch(first, place);
      FERRULE_UNROLL
      for (int i = 0; i < depth; ++i) {
        if (first + i * teams >= place) keys[i] = new_key, values[i] = new_value;
      }
      FERRULE_UNROLL
      for (int s = 0; s < Sharers; ++s) attend(s, first, place, keys, values);
    }

    if (team() == 0 && first_head % (Heads / KeyHeads) == 0 && has_column()) {
      store(p.new_keys + start + i64(place) * Size, bit_cast<Stored>(new_key));
      store(p.new_values + start + i64(place) * Size, bit_cast<Stored>(new_value));
    }
    merge_in_warp();
    merge_in_cluster();
  }

 private:
  static FERRULE_DEVICE int team() { return (block_index() % Splits * Threads + thread_index()) / team_size; }
  static FERRULE_DEVICE int column() { return thread_index() % team_size * chunk; }
  static FERRULE_DEVICE bool has_column() { return column() < Size; }
  static FERRULE_DEVICE f32 minus_infinity() { return from_bits<f32>(0xff800000); }
  static FERRULE_DEVICE HeadTotals* shared_totals(int warp) {
    return reinterpret_cast<HeadTotals*>(shared_memory()) + warp * Sharers;
  }

  /// exp(score - top), and 0 while both are minus infinity.
  static FERRULE_DEVICE f32 weight(f32 score, f32 top) {
    return fast_exp2((score - (top == minus_infinity() ? 0 : top)) * 1.44269504F);
  }

  FERRULE_DEVICE Stored read_head(int head, int from) const {
    return load_or_zeros<chunk>(has_column(),
                                p.heads + (i64(row) * (Heads + 2 * KeyHeads) + head) * Size + from);
  }

  FERRULE_DEVICE Wide turned(int head) const {
    const Wide x = convert<f32>(read_head(head, column()));
    if constexpr (Rotary) {
      const Wide across = convert<f32>(read_head(head, (column() + Size / 2) % Size));
      const f32* turns = p.turns + i64(row) * 2 * Size + column() % Size;
      const Wide cosine = load<chunk>(turns), sine = load<chunk>(turns + Size);
      const f32 sign = column() < Size / 2 ? -1 : 1;
      return each_lane<chunk>([&](int i) { return x[i] * cosine[i] + sign * across[i] * sine[i]; });
    } else {
      return x;
    }
  }

  FERRULE_DEVICE f32 score(int s, int key, int place, Stored stored) const {
    f32 product = 0;
    FERRULE_UNROLL
    for (int i = 0; i < chunk; ++i) product += queries[s][i] * convert<f32>(stored[i]);
    FERRULE_UNROLL
    for (int mask = 1; mask < team_size; mask *= 2) product += shuffle_xor(product, mask);
    product *= f32(p.scale);
    if constexpr (BiasHeads > 0)
      product += p.bias[(i64(row) * BiasHeads + (first_head + s) % BiasHeads) * p.capacity + min(key, place)];
    return key <= place ? product : minus_infinity();
  }

  FERRULE_DEVICE void attend(int s, int first, int place, const Packed (&keys)[depth],
                             const Packed (&values)[depth]) {
    const auto scores = each_lane<depth>(
        [&](int i) { return score(s, first + i * teams, place, bit_cast<Stored>(keys[i])); });
    raise(totals[s], across_lanes(scores, [](f32 a, f32 b) { return math::max(a, b); }));
    FERRULE_UNROLL
    for (int i = 0; i < depth; ++i) {
      const f32 w = weight(scores[i], totals[s].top);
      totals[s].sum += w;
      FERRULE_UNROLL
      for (int j = 0; j < chunk; ++j) totals[s].mixed[j] += w * convert<f32>(bit_cast<Stored>(values[i])[j]);
    }
  }

  /// Makes the totals relative to `score`, if that is the larger.
  static FERRULE_DEVICE void raise(Totals<Wide>& mine, f32 score) {
    const f32 top = math::max(mine.top, score), decay = weight(mine.top, top);
    mine = {top, mine.sum * decay, each_lane<chunk>([&](int j) { return mine.mixed[j] * decay; })};
  }

  FERRULE_DEVICE void merge_in_warp() {
    FERRULE_UNROLL
    for (int s = 0; s < Sharers; ++s) {
      Totals<Wide>& mine = totals[s];
      FERRULE_UNROLL
      for (int mask = team_size; mask < warp_size; mask *= 2) {
        raise(mine, shuffle_xor(mine.top, mask));
        mine.sum += shuffle_xor(mine.sum, mask);
        FERRULE_UNROLL
        for (int j = 0; j < chunk; ++j) mine.mixed[j] += shuffle_xor(mine.mixed[j], mask);
      }
      if (thread_index() % warp_size >= chunks) continue;
      HeadTotals& shared = shared_totals(thread_index() / warp_size)[s];
      if (column() == 0) shared.top = mine.top, shared.sum = mine.sum;
      FERRULE_UNROLL
      for (int j = 0; j < chunk; ++j) shared.mixed[column() + j] = mine.mixed[j];
    }
    sync_threads();
  }

  /// Calls `use(sharer, column, totals)` once in the block for each element of the result.
  template <int Count, class Part, class Use>
  static FERRULE_DEVICE void merge(Part part, Use use) {
    for (int element = thread_index(); element < Sharers * Size; element += Threads) {
      const int s = element / Size, at = element % Size;
      Totals<f32> all = {minus_infinity(), 0, 0};
      FERRULE_UNROLL
      for (int i = 0; i < Count; ++i) all.top = math::max(all.top, part(i)[s].top);
      FERRULE_UNROLL
      for (int i = 0; i < Count; ++i) {
        const f32 w = weight(part(i)[s].top, all.top);
        all.sum += w * part(i)[s].sum, all.mixed += w * part(i)[s].mixed[at];
      }
      use(s, at, all);
    }
  }

  FERRULE_DEVICE void merge_in_cluster() const {
    const auto of_warp = [](int warp) { return shared_totals(warp); };
    const auto write = [&](int s, int at, Totals<f32> all) {
      const f32 result = ZeroMaskedRows && all.sum == 0 ? 0 : all.mixed / all.sum;
      p.out[(i64(row) * Heads + first_head + s) * Size + at] = convert<T>(result);
    };
    if constexpr (Splits == 1) {
      merge<warps>(of_warp, write);
    } else {
      merge<warps>(of_warp, [](int s, int at, Totals<f32> all) {
        HeadTotals& block = shared_totals(warps)[s];
        if (at == 0) block.top = all.top, block.sum = all.sum;
        block.mixed[at] = all.mixed;
      });
      meet_cluster();
      if (block_index() % Splits == 0)
        merge<Splits>([](int rank) { return in_other_block(shared_totals(warps), rank); }, write);
      // A block's shared memory ends with it. The reads are done, since their results have been stored.
      meet_cluster();
    }
  }

  const CachedAttentionParams<T>& p;
  int row, first_head;
  Wide queries[Sharers];
  Totals<Wide> totals[Sharers];
};

}  // namespace ferrule::device
