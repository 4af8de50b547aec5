#pragma once

#include "import/tf/graph_def.hpp"

namespace ferrule::tf {

/// The nodes whose values the outputs need, with placeholders as inputs. With no outputs named, they are the
/// nodes that nothing consumes. Control edges are dropped: in a frozen graph they lead only to assertions.
onnx::GraphProto needed_part(GraphDef graph, const std::vector<std::string>& outputs);

}  // namespace ferrule::tf
