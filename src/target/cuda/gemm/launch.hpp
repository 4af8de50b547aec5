#pragma once

#include "target/cuda/gemm/tiling.hpp"

namespace ferrule::cuda::gemm {

KernelSource source_of(const Work& work, const device::GemmShape& shape);

std::unique_ptr<Launch> make_launch(const Gpu& gpu, std::shared_ptr<const Function> function,
                                    const Work& work, const Layout& layout, const Bindings& bindings);

}  // namespace ferrule::cuda::gemm
