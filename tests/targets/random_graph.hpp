#pragma once

#include "ir/graph.hpp"

namespace ferrule {

/// The symbols of a random graph are `n` and `m`. Its tensors stay small while both are at most this.
constexpr int64_t largest_random_size = 9;

/// Chains of movement, pointwise work, reductions and contractions, with symbolic sizes for odd seeds. Given
/// small whole numbers, its results are exact in whatever order they are computed.
Graph random_graph(uint64_t seed);

}  // namespace ferrule
