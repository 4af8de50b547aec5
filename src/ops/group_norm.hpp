#pragma once

#include <numeric>

#include "ops/ops.hpp"

namespace ferrule {

/// Whether it is a group norm of x[items, spatial..., groups, members].
inline bool normalizes_groups(const Normalize& norm, int rank) {
  if (!norm.centered || rank < 4) return false;
  Ints axes(rank - 2);
  std::iota(axes.begin(), axes.end(), 1);
  ++axes.back();
  return norm.axes == axes;
}

}  // namespace ferrule
