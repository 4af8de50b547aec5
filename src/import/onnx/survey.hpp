// Whether a model's operators can be imported, found out before any of them is.
#pragma once

#include "import/onnx/operators/table.hpp"

namespace ferrule::onnx {

/// "Conv", "com.microsoft.Attention". Quoted only if it is no plain name.
std::string operator_name(const NodeProto& node);
/// Null if the node is no standard operator that we support.
Importer importer_of(const NodeProto& node);

/// Lists, in one InputError, every operator that the model uses and we cannot import. Also refuses functions
/// that would nest too deeply, or expand to too many nodes.
void check_operators(const ModelProto& model);

}  // namespace ferrule::onnx
