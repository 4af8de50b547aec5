// Turns a graph that reads one token, and returns its past keys and values with that token's appended, into
// one whose sizes are the same for every token.
#pragma once

#include "ops/builder.hpp"

namespace ferrule::decode {

/// The tokens that a sequence has in its cache, and the most that the cache holds.
Dim past_length();
Dim cache_capacity();

/// The i64[1] input that takes the place of `past_length`.
inline constexpr std::string_view length_input = "length";

/// In `graph`, each input whose shape has `past_length` is a past, and the output of the same name is its
/// present. In the result both have `cache_capacity` instead, and may lie at one address. Guards on
/// `past_length` go to `limits`, for the host to check.
Graph with_caches_in_place(Graph graph, std::vector<Guard>& limits);

}  // namespace ferrule::decode
