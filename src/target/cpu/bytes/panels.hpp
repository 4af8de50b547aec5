#pragma once

#include "target/cpu/bytes/patches.hpp"

namespace ferrule::cpu {

/// Weights as the kernels of bytes read them: for each group, panels of `Simd::panel_width` columns. A panel
/// is an i32 for each column at which its sums start, then the quads.
struct BytePanels {
  BytePanels(const Problem& contraction, const Patches& patches, const Simd& simd);

  int64_t count() const { return divide_up(columns, panel_width); }
  int64_t column_bytes() const { return quad + depth / segment * round_up(segment, quad); }
  int64_t start(int64_t group, int64_t column) const {
    return (group * round_up(columns, lanes) + column) * column_bytes();
  }
  int64_t used(int64_t column) const { return std::min(panel_width, columns - column); }
  int64_t width(int64_t column) const { return round_up(used(column), lanes); }

  Packing packing() const;

  int64_t lanes, panel_width, groups, segment;
  bool is_for_signed_rows;
  /// Of one group.
  int64_t depth = 0, columns = 0;
  /// In the constant.
  int64_t offset = 0, depth_stride = 1, column_stride = 1;
};

}  // namespace ferrule::cpu
