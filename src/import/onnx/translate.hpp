#pragma once

#include "import/onnx/onnx.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/survey.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {

/// Builds the graph, with functions and branches inlined. Requires `check_operators`. `dialect` finds each
/// node's importer.
Graph translate(const ModelProto& model, TensorReader& tensors, const ImportOptions& options,
                Importer (*dialect)(const NodeProto&) = importer_of);

}  // namespace ferrule::onnx
