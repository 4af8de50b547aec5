#pragma once

#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {

/// A serialised SparseTensorProto, which becomes dense when it is loaded.
Blob read_sparse(TensorReader& tensors, std::string_view message);

}  // namespace ferrule::onnx
