#pragma once

#include "ops/ops.hpp"

namespace ferrule {

/// A reshape, transpose, slice or broadcast, which its reader absorbs as an index map.
inline bool is_view(const Node& node) {
  return node.is<Reshape>() || node.is<Transpose>() || node.is<Slice>() || node.is<Broadcast>();
}

}  // namespace ferrule
