#pragma once

#include "ops/builder.hpp"

namespace ferrule::onnx {

/// NumPy's einsum, as batched matrix products from left to right.
Value einsum(Builder& b, std::string_view equation, const Values& operands);

}  // namespace ferrule::onnx
