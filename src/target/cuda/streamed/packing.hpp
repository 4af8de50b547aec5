// Lays out a product's weights as kernels/streamed_params.cuh describes them.
#pragma once

#include "base/divide_up.hpp"
#include "device/device.hpp"
#include "target/cuda/kernels/streamed_params.cuh"
#include "tune/problem.hpp"

namespace ferrule::cuda::streamed {

std::optional<std::string> objection_to_operands(const Problem& problem);

/// A static matrix of constant weights. Its layout depends on neither the rows nor the kernel's shape.
class Weights {
 public:
  explicit Weights(const Problem& problem);

  device::StreamedWeights form;
  /// Absent for floats.
  std::optional<WeightFormat> coding;
  int64_t depth, parts;
  /// Of each part.
  int64_t columns;

  int64_t tiles() const { return divide_up(columns * parts, form.tile_columns); }
  int64_t chunks() const { return divide_up(depth, form.chunk()); }
  Packing packing() const;

 private:
  void pack_chunk(const Tensor& constant, int64_t tile, int64_t chunk, const std::vector<int>& places,
                  std::byte* to) const;

  /// Where floats lie in their constant.
  int64_t offset_;
  Ints strides_;
};

}  // namespace ferrule::cuda::streamed
