#pragma once

#include <algorithm>

#include "sym/dim.hpp"

namespace ferrule::onnx {

/// Its value when all open sizes are 64, or as near as their ranges allow. Assumptions are chosen to hold
/// there.
inline int64_t at_ordinary_sizes(Dim dim) {
  const auto ordinary = [](Dim symbol) -> Dim {
    return std::clamp<int64_t>(64, symbol.bounds().min, symbol.bounds().max);
  };
  return substitute(dim, ordinary).value();
}

}  // namespace ferrule::onnx
