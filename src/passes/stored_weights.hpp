// Finds the constants behind a product's weights, whatever views and packing lie between.
#pragma once

#include "ops/builder.hpp"
#include "ops/packed_matmul.hpp"

namespace ferrule {

/// A matrix whose elements lie evenly spaced in a constant.
struct StoredMatrix {
  Blob blob;
  /// Of the elements. If it is not the blob's, that holds them packed in bytes.
  DType dtype = DType::F32;
  int64_t depth = 0, columns = 0;
  int64_t offset = 0, depth_stride = 0, column_stride = 0;
  /// How many neighbours along the depth are one element.
  int64_t run = 1;

  int64_t place(int64_t k, int64_t column) const {
    return offset + k / run * depth_stride + column * column_stride;
  }
  /// The whole constant, as f32.
  Tensor load_floats() const;
  /// Equal for equal matrices, in every process.
  std::string key() const;
};

/// Float weights that are a constant, or a view of one.
std::optional<StoredMatrix> float_weights(const Node& matmul);

/// Weights that the model holds in 4 or 8 bits.
struct CodedWeights {
  PackedMatMul op;
  StoredMatrix codes, scales;
  std::optional<StoredMatrix> zeros;
};

/// The parts, side by side, of weights that are all coded alike. Empty if they are anything else.
std::vector<CodedWeights> coded_weights(const Node& matmul);

/// The largest group that a table can have if `run` neighbours of `depth` share their factors.
std::optional<int64_t> group_within(int64_t run, int64_t depth);

}  // namespace ferrule
