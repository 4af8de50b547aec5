#pragma once

#include "target/cuda/kernels/tensor_map.cuh"

namespace ferrule::cuda {

/// Whether the fields are within the limits of the copy engine.
bool can_encode(const device::TensorMapFields& fields);

/// Needs a card's context to be current.
device::TensorMap encode_tensor_map(const device::TensorMapFields& fields);

}  // namespace ferrule::cuda
