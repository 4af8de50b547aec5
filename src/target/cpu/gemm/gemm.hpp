// Blocked products on the micro-kernel, with the post-ops applied to each block before it leaves the cache.
//
// A task is a block of the left operand's rows times one panel of the right operand, a piece of the depth at
// a time. Sums are f32, and their order is fixed by the sizes and the blocking alone.
#pragma once

#include "target/cpu/gemm/panels.hpp"
#include "target/cpu/operands.hpp"

namespace ferrule::cpu {

/// The offsets of the points of a strided space, in row-major order.
struct Lattice {
  Ints extents = {}, strides = {};
  int64_t origin = 0;

  int64_t size() const { return element_count(extents); }
  int64_t operator[](int64_t point) const {
    int64_t offset = origin;
    for (size_t i = extents.size(); i-- > 0; point /= extents[i]) offset += point % extents[i] * strides[i];
    return offset;
  }
};

/// Upper limits on a task's size.
struct Blocking {
  static constexpr int64_t most_rows = 288;

  /// A panel is read from memory once for each block of rows, so blocks are tall; this many rows of sums
  /// still fit the first-level cache.
  int64_t rows = 144;
  /// A piece of a panel, and the next one on its way, stay in the second-level cache beside the rows.
  int64_t depth = 384;
};

/// A batch of products. The left operand is f32: element `k` of a row is at
/// `left_batches[batch] + left_rows[row]` plus the `k`th offset of `left_runs`.
struct Gemm {
  /// Copies input 0 to the left operand, which is input 0 itself if there is none.
  std::optional<Region> staging = std::nullopt;
  Lattice left_batches = {}, left_rows = {};
  std::vector<Run> left_runs = {};
  /// As in PanelProduct.
  bool depthwise = false;

  /// The type and strides of the right operand's matrices, and where each starts in input 1.
  Matrix right;
  Lattice right_batches;
  bool right_is_constant;
  int64_t depth, columns;

  /// Whether the batches lie side by side in each row of the output, as a convolution's groups do, rather
  /// than one after another.
  bool side_by_side;
  Blocking blocking = {};
};

std::unique_ptr<Launch> make_gemm_launch(Gemm gemm, const PostOps& post_ops, const Host& host);

}  // namespace ferrule::cpu
