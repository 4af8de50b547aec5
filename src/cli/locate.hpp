// The searches for the node at which a target leaves the reference. Each prints what it tries, and returns
// whether all of it passed.
#pragma once

#include "cli/options.hpp"

namespace ferrule::cli {

/// Each node alone, on the operands that the reference computed for it.
bool verify_each_node(const Graph& graph, const Tensors& inputs, const Options& options);
/// The graph up to each node, from the last to the first.
bool verify_each_prefix(const Graph& graph, const Tensors& inputs, const Options& options);
/// Finds a node whose prefix fails while those of all its operands pass.
bool verify_by_bisection(const Graph& graph, const Tensors& inputs, const Options& options);

}  // namespace ferrule::cli
