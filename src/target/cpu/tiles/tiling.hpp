#pragma once

#include "region/region.hpp"
#include "target/cpu/host.hpp"

namespace ferrule::cpu {

/// How to walk a region's space. A tile is `step` values of the `tiled` variable, each with all values of the
/// `inner` one. The order of a reduction's sums does not depend on the number of threads.
struct Tiling {
  /// Either may be the constant 0. With an inner variable, both are outer ones and only plain loads and
  /// stores depend on them: each is dense along the inner variable.
  Dim tiled = 0, inner = 0;
  int64_t step = 1;
  bool along_row = false;
  /// The outer variables but the inner one, in the order of their loops.
  Dims outer = {};
  /// A rough estimate of the whole region's.
  double cycles = 0;
};

Tiling choose_tiling(const Region& region, const Host& host);

}  // namespace ferrule::cpu
