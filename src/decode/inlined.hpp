#pragma once

#include <functional>

#include "ir/graph.hpp"

namespace ferrule::decode {

/// Adds the nodes and guards of `callee` to `graph`, and returns its outputs there. `feed` is asked only for
/// the inputs that it reads.
Values inlined(Graph& graph, const Graph& callee, const std::function<Value(const Port&)>& feed);

}  // namespace ferrule::decode
