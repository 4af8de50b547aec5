#pragma once

#include <functional>

#include "ir/graph.hpp"

namespace ferrule::decode {

/// The graph that does for each of several rows what `graph` does for one. The inputs for which `is_by_row`
/// holds gain a first axis, as do all outputs; the other inputs are shared. Rows share each read of a weight,
/// and nothing else, so a row's results do not depend on its neighbours.
Graph over_rows(const Graph& graph, int64_t rows, const std::function<bool(const Port&)>& is_by_row);

}  // namespace ferrule::decode
