// TensorFlow's element types and serialised tensors.
#pragma once

#include "base/mapped_file.hpp"
#include "ops/builder.hpp"

namespace ferrule::tf {

/// ONNX's number for the type with this DataType number. One that we lack is an InputError that names it.
int64_t onnx_element_type(int64_t code);
DType element_type(int64_t code);

/// A serialised TensorProto in `file`. Plain bytes stay mapped, and a repeated value is not written out.
Value read_constant(Builder& b, const MappedFile& file, std::string_view message);

}  // namespace ferrule::tf
