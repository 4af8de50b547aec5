#pragma once

#include <functional>
#include <unordered_map>

#include "ir/graph.hpp"

namespace ferrule {

/// Each is shown the elements of a float value, once in each run on the host.
using Probes = std::unordered_multimap<Value, std::function<void(std::span<const float>)>>;

/// A copy in which each probe is a step right after its value is computed, so that values do not pile up in
/// memory as they would if they were outputs. It has some meaningless outputs after the graph's own.
Graph with_probes(const Graph& graph, const Probes& probes);

}  // namespace ferrule
