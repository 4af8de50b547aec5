#pragma once

#include "base/tensor.hpp"
#include "region/region.hpp"
#include "target/cpu/host.hpp"

namespace ferrule::cpu {

/// How to walk a region's space. The order of a reduction's sums does not depend on the number of threads.
struct Tiling {
  /// The variable that runs along a tile, or the constant 0 in a space of one point.
  Dim lane = 0;
  bool lane_in_row = false;
  /// The tiles' borders, from 0 to the lane variable's extent.
  Ints cuts = {0, 1};
  int64_t longest_tile = 1;
  /// The outer variables, in the order of their loops.
  Dims outer;
  int64_t threads = 1;
};

Tiling choose_tiling(const Region& region, const Host& host);

}  // namespace ferrule::cpu
