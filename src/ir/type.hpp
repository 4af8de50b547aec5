#pragma once

#include "base/dtype.hpp"
#include "base/tensor.hpp"
#include "sym/dim.hpp"

namespace ferrule {

/// A tensor's type. The graph has no strides: every value is dense and row-major.
struct Type {
  DType dtype = DType::F32;
  Dims shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Dim size() const { return product(shape); }
  bool operator==(const Type&) const = default;
};

using Types = std::vector<Type>;

inline Type type_of(const Tensor& tensor) { return {tensor.dtype(), to_dims(tensor.shape())}; }

/// "f32[batch, 3]".
inline std::string to_string(const Type& type) {
  return std::string(name_of(type.dtype)) + to_string(type.shape);
}

}  // namespace ferrule
