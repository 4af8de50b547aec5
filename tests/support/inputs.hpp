#pragma once

#include "ir/graph.hpp"
#include "ops/random_tensor.hpp"

namespace ferrule {

/// Seeded tensors for the graph's inputs, as `random_tensor` makes them, except that an input which reaches
/// a gather as an index is in its range. A symbol that `sizes` leaves out gets a small value of its own.
Tensors random_inputs(const Graph& graph, Bindings sizes = {}, uint64_t seed = 1);

}  // namespace ferrule
