#pragma once

#include "base/dtype.hpp"

namespace ferrule {

/// F32, F16 or BF16: the types of a network's activations, which kernels compute on in f32.
inline bool is_activation_type(DType type) { return widened(type) == DType::F32 && !is_storage_type(type); }

}  // namespace ferrule
