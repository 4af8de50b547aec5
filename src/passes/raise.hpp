#pragma once

#include "ir/graph.hpp"

namespace ferrule {

/// The one rewrite that the reference gets. ONNX's own function body for LogSoftmax takes log(1 + x), which
/// loses a small x in any precision, so evaluating it piece by piece would be less exact than the targets.
void restore_log_softmax(Graph& graph);

}  // namespace ferrule
