#pragma once

#include "target/cuda/gemm/tiling.hpp"

namespace ferrule::cuda::gemm {

/// A problem in the kernel's terms.
struct Work {
  /// Throws Unsuited.
  explicit Work(const Problem& problem);

  Geometry<Dim> geometry;
  Fused epilogue;
};

KernelSource source_of(const Work& work, const device::GemmShape& shape);

std::unique_ptr<Launch> make_launch(const Gpu& gpu, std::shared_ptr<const Function> function, const Work& work,
                                    const Layout& layout, const Bindings& bindings);

}  // namespace ferrule::cuda::gemm
