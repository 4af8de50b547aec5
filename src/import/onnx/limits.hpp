// Bounds far above any real model, so that a damaged file cannot exhaust the stack, memory or time.
#pragma once

#include "base/error.hpp"

namespace ferrule::onnx {

constexpr size_t max_rank = 32;
constexpr int max_nesting = 48;
/// The most nodes, attributes and tensors in a file, and the most nodes once its functions are expanded.
constexpr int64_t max_parts = int64_t{1} << 21;

inline void check_rank(size_t rank) {
  if (rank > max_rank) fail("a tensor has more than {} axes, which is the limit", max_rank);
}

inline void check_nesting(int depth) {
  if (depth > max_nesting)
    fail("graphs or functions nest more than {} deep, which is the limit", max_nesting);
}

inline void check_part_count(int64_t parts) {
  if (parts > max_parts) fail("the model has more than {} parts, which is the limit", max_parts);
}

inline void check_node_count(int64_t nodes) {
  if (nodes > max_parts) fail("the model expands to more than {} nodes, which is the limit", max_parts);
}

}  // namespace ferrule::onnx
