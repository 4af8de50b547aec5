// What wgmma_attention.cuh is told. The host compiles this file too.
#pragma once

#include "divisor.cuh"
#include "tensor_map.cuh"

namespace ferrule::device {

/// All that is compiled in.
struct AttentionShape {
  int element_bytes, head_size, value_size;
  /// Groups of 128 threads, each with 64 queries.
  int groups;
  bool is_causal, zeroes_masked_rows;

  static constexpr int most_slots = 8, header_bytes = 1024, bias_bytes = 512 * most_slots;

  /// In TF32 the matrix units cannot read the values as they lie, so two more warps transpose them.
  constexpr bool turns_values() const { return element_bytes == 4; }
  /// The elements in 128 bytes.
  constexpr int chunk() const { return 128 / element_bytes; }
  constexpr int head_chunks() const { return (head_size + chunk() - 1) / chunk(); }
  constexpr int value_chunks() const { return (value_size + chunk() - 1) / chunk(); }
  /// At a time. Scores take half as many registers, and the outputs 32 for each chunk.
  constexpr int keys() const { return turns_values() || head_chunks() > 2 || value_chunks() > 2 ? 64 : 128; }
  constexpr int queries() const { return 64 * groups; }
  constexpr int threads() const { return groups == 1 && !turns_values() ? 192 : 128 * (groups + 1); }

  /// A lone group is for small problems, and leaves half of the shared memory to the next kernel.
  constexpr bool is_light() const {
    return groups == 1 && !turns_values() && value_chunks() == 1 && head_chunks() == 1;
  }
  constexpr int query_slots() const { return groups == 1 || head_chunks() > 2 ? 1 : 2; }
  constexpr int query_bytes() const { return queries() * head_chunks() * 128; }
  constexpr int slot_bytes() const {
    return keys() * 128 * (head_chunks() > value_chunks() ? head_chunks() : value_chunks());
  }
  constexpr int turned_slots() const { return turns_values() ? 2 : 0; }
  constexpr int slots_start() const {
    return header_bytes + bias_bytes + query_slots() * query_bytes() + turned_slots() * slot_bytes();
  }
  constexpr int slots() const {
    const int fitting = ((is_light() ? 113 : 227) * 1024 - slots_start()) / slot_bytes();
    // If different warps read keys and values, each slot must keep to one of them.
    return fitting >= most_slots ? most_slots : turns_values() ? fitting / 2 * 2 : fitting;
  }
  constexpr int shared_bytes() const { return slots_start() + slots() * slot_bytes(); }
};

struct WgmmaAttentionParams {
  /// [size, row, head, batch].
  TensorMap q, k, v;
  /// One number for each key. Its strides are in elements.
  const void* bias;
  long long bias_batch, bias_head;
  void* out;
  /// An item is one block of queries of one head.
  int items, queries, keys;
  Divisor query_blocks, heads, heads_for_each_key_head;
  float scale;
};

}  // namespace ferrule::device
