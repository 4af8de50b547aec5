// NumPy's .npy files.
#pragma once

#include "base/tensor.hpp"

namespace ferrule {

/// Any version, element order and byte order. All that is wrong with a file is an InputError that names it.
Tensor read_npy(const std::string& path);

/// NumPy has no bf16, so that is written as f32, which loses nothing.
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace ferrule
