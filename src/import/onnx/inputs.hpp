#pragma once

#include "import/onnx/onnx.hpp"
#include "import/onnx/proto.hpp"

namespace ferrule::onnx {

/// The graph's inputs, less those that have an initialiser.
std::vector<ValueInfoProto> without_initializers(const GraphProto& graph);

/// The tensors that stand for those, with their open dimensions settled.
std::vector<std::pair<std::string, Type>> settle_inputs(const GraphProto& graph,
                                                        const ImportOptions& options);

std::vector<DeclaredInput> declared_inputs(const GraphProto& graph, ImportOptions options);
std::vector<DeclaredInput> declared_outputs(const GraphProto& graph);

}  // namespace ferrule::onnx
