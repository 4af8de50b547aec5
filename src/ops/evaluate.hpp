// The reference semantics: plain loops, accumulating in double. It shares no indexing code with any
// generator.
#pragma once

#include "ir/graph.hpp"

namespace ferrule {

/// What `evaluate(op, ...)` throws for a gather's index that is out of range.
struct IndexError : RunError {
  IndexError(int64_t index, int64_t extent);
  int64_t index, extent;
};

/// Any operator but a control operator. A result may share its elements with an operand or a constant.
Tensors evaluate(const Op& op, const Tensors& inputs, const Bindings& bindings = {});

/// Any operator. A control operator adds the symbols that it defines to `bindings`.
Tensors evaluate_defining(const Op& op, const Tensors& inputs, Bindings& bindings);

/// A body, where `bindings` hold the symbols around it.
Tensors evaluate_body(const Graph& graph, const Tensors& inputs, Bindings bindings);

/// The graph as it stands, with one tensor for each of its inputs. An error names the user's node.
Tensors evaluate(const Graph& graph, const Tensors& inputs);

}  // namespace ferrule
