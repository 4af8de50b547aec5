#pragma once

#include "import/onnx/proto.hpp"

namespace ferrule::onnx {

/// The nodes, each after those whose results it or its subgraphs read. A sorted graph keeps its order.
std::vector<const NodeProto*> in_dependency_order(const GraphProto& graph);

}  // namespace ferrule::onnx
