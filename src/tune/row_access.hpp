#pragma once

#include "region/region.hpp"

namespace ferrule {

/// A load or the store of a prologue or an epilogue, whose space is rows of columns. Row `row` of the space
/// uses row `row / repeats % period` of a matrix. Sizes are in elements.
struct RowAccess {
  int slot = 0;
  DType dtype = DType::F32;
  Dim offset = 0, pitch = 0, repeats = 1;
  /// 0 if the rows do not start again.
  Dim period = 0;
  /// If not, one element serves a whole row.
  bool is_along_row = true;
};

/// Nothing unless the axes that move the access are neighbours, and evenly spaced.
std::optional<RowAccess> row_access(const Region& region, const Instruction& access, Dim columns);

}  // namespace ferrule
