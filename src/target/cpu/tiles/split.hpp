#pragma once

#include "region/region.hpp"

namespace ferrule::cpu {

/// Cuts the outer space where guards start or stop mattering, and simplifies each piece. Every part of a
/// concat and every side of a pad becomes a region with no guard, and so does the interior of a sliding
/// window. `region` has no symbols. The pieces write disjoint elements.
std::vector<Region> split_at_guards(const Region& region);

}  // namespace ferrule::cpu
