#pragma once

#include "base/tensor.hpp"

namespace ferrule {

/// A walk over a tensor's elements. Strides may be 0 or negative.
struct Strided {
  const Tensor& tensor;
  Ints strides = dense_strides(tensor.shape());
  int64_t offset = 0;
};

/// Copies a block of `shape` between tensors of one element type.
void copy_strided(const Shape& shape, const Strided& from, const Strided& to);

}  // namespace ferrule
