#pragma once

#include "target/cuda/gemm/fused.hpp"

namespace ferrule::cuda::gemm {

/// A problem in the kernel's terms.
struct Work {
  /// Throws Unsuited.
  explicit Work(const Problem& problem);

  Geometry<Dim> geometry;
  Fused epilogue;
  std::optional<Fused> prologue;
};

}  // namespace ferrule::cuda::gemm
