#pragma once

#include "import/onnx/operators/table.hpp"

namespace ferrule::onnx {

/// Null unless the user has registered an operator for the node.
Importer custom_importer_of(const NodeProto& node);

}  // namespace ferrule::onnx
