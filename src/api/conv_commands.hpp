#pragma once

#include <functional>

#include "ir/graph.hpp"

namespace ferrule {

/// Logs, for each convolution of a graph as it was imported, the `ferrule conv` line that runs it alone.
/// Those of known sizes are logged at once. The returned function, which is null if there are no others, logs
/// those for the sizes that it is given.
std::function<void(const Bindings&)> log_conv_commands(const Graph& graph, std::optional<DType> precision);

}  // namespace ferrule
