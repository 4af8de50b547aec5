// Copies of a graph that flags ask for.
#pragma once

#include "ir/graph.hpp"

namespace ferrule::cli {

/// With an input `literal0`, `literal1`, ... in place of each constant. Adds their values to `given`.
Graph with_constants_as_inputs(const Graph& graph, std::map<std::string, Tensor>& given);

/// With the same inputs, and f64 for the floats of every operator that takes it. A dequantize of a quantize
/// is their operand. Bodies stay as they are.
Graph in_double(const Graph& graph);

}  // namespace ferrule::cli
