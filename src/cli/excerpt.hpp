#pragma once

#include "ir/graph.hpp"

namespace ferrule::cli {

struct Excerpt {
  Graph graph;
  /// For each of its inputs, the value of the whole graph that it stands for.
  Values sources;
};

/// These nodes, which are in order, as a graph that returns the last one's results. An operand from outside
/// becomes an input, unless it is a constant or a view of one.
Excerpt excerpt(const Graph& whole, std::span<const Node* const> nodes);

/// `node "fc1" (matmul)`.
std::string describe_node(const Node& node);

}  // namespace ferrule::cli
