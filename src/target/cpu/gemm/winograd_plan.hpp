// How a convolution is cut up for Winograd's method, and what that is expected to cost.
#pragma once

#include "target/cpu/plane.hpp"

namespace ferrule::cpu {

/// A slab is some groups, whose filters are seen as one dense block with zeros between them. So narrow groups
/// fill a vector together.
struct WinogradPlan {
  WinogradPlan(const Plane& plane, const Winograd& form, int64_t lanes);

  static bool suits(const Plane& plane, const Winograd& form);
  /// "4x4", for the results of a tile.
  std::string name() const;
  /// As a multiple of a good direct sum's.
  double relative_time() const;

  Plane plane;
  const Winograd* form;
  int64_t lanes, points;
  /// Tiles in an image, and in all.
  int64_t down, across, tiles;
  int64_t slabs, channels, filters;
  /// Large weights stay as they are, and each task transforms what it needs: reading them at four times the
  /// size would take longer, and so would holding them.
  bool transforms_ahead;
  /// Of one task.
  int64_t most_tiles;
};

}  // namespace ferrule::cpu
