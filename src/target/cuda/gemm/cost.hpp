#pragma once

#include "target/cuda/gemm/tiling.hpp"

namespace ferrule::cuda::gemm {

/// How long the kernel takes within a model, in milliseconds.
double estimate_ms(const Layout& layout, const Sizes& sizes, const Work& work, const GpuProperties& gpu);

}  // namespace ferrule::cuda::gemm
