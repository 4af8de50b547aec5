#pragma once

#include "import/onnx/onnx.hpp"

namespace ferrule::onnx {

/// Like `import_model`, but a node with an unsupported operator is cut out, with a warning. Its computed
/// operands become further outputs, and its results further inputs, with the type of its first operand.
Graph import_skipping_unknown(const ModelFiles& files, const ImportOptions& options);

}  // namespace ferrule::onnx
