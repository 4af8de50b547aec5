#pragma once

#include "device/device.hpp"
#include "target/cuda/gemm/fused.hpp"

namespace ferrule::cuda::gemm {

/// A problem in the kernel's terms.
struct Work {
  /// Throws Unsuited.
  explicit Work(const Problem& problem);

  Geometry<Dim> geometry;
  Fused epilogue;
  std::optional<Fused> prologue, next;
  int weights_slot = 1;
  /// Of the other convolution of a pair.
  int other_slot = 0;
  std::optional<Packing> other_weights;
};

}  // namespace ferrule::cuda::gemm
