// NumPy's .npy files.
#pragma once

#include "base/tensor.hpp"

namespace ferrule {

/// Any version, element order and byte order. All that is wrong with a file is an InputError that names it.
Tensor read_npy(const std::string& path);

/// The type itself if NumPy has it, and otherwise one that holds all its values: f32, i8 or u8.
DType numpy_type(DType dtype);

/// Writes the elements as their `numpy_type`.
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace ferrule
