#pragma once

#include "import/onnx/onnx.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {

/// Lists, in one InputError, every operator that the model uses and we cannot import.
void check_operators(const ModelProto& model);

/// Builds the graph, with functions and branches inlined. Requires `check_operators`.
Graph translate(const ModelProto& model, TensorReader& tensors, const ImportOptions& options);

}  // namespace ferrule::onnx
