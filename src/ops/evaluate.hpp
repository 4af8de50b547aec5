// The reference semantics: plain loops, accumulating in double. It shares no indexing code with any
// generator.
#pragma once

#include "ir/graph.hpp"

namespace ferrule {

/// Any operator, composites included.
Tensors evaluate(const Op& op, const Tensors& inputs, const Bindings& bindings = {});

/// The graph as it stands, with one tensor for each of its inputs. An error names the user's node.
Tensors evaluate(const Graph& graph, const Tensors& inputs);

}  // namespace ferrule
