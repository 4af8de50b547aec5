#pragma once

#include "device/device.hpp"
#include "target/cuda/gemm/geometry.hpp"

namespace ferrule::cuda::gemm {

/// The columns, filled up to whole units.
int64_t packed_columns(const Sizes& sizes);

/// The weights as kernels/gemm.cuh copies them into shared memory. Each `groups_in_block` groups share their
/// channels, with zeros where a column meets another group's. Nothing else of a tiling matters, so all sizes
/// share one copy.
Packing pack_weights(Sizes sizes, int64_t groups_in_block);

/// Those of a depthwise convolution, as kernels/filters.cuh describes them.
Packing pack_filters(const Sizes& sizes);

}  // namespace ferrule::cuda::gemm
