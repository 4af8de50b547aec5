// How a region's points are shared among threads.
//
// A thread works on `lanes` neighbouring points at once, so that its loads are 16 bytes wide. A team of
// threads shares each row. If the row is what lies contiguous in memory, as in a softmax, lanes and
// neighbouring threads run along it. Otherwise, as in channels-last pooling, they run across rows, and each
// thread walks its own. A long row is shared among the blocks of a cluster. In a transposition, each block
// takes a patch, so that loads and stores both use whole sectors.
#pragma once

#include "region/region.hpp"
#include "target/cuda/driver/gpu.hpp"

namespace ferrule::cuda {

struct Schedule {
  /// The region with its innermost variable counting vectors.
  Region region;
  /// The variable that runs over a vector, which is in neither of the region's lists. 0 with one lane.
  Dim lane = 0;
  bool along_row = false;
  int threads = 0;
  /// The threads of one block that share a row, and the blocks that do.
  int team = 1, cluster = 1;
  bool has_patches = false;
  /// How many points of the row each thread visits, if they are few enough for their values to stay in
  /// registers.
  std::optional<int> held_steps = std::nullopt;

  /// The loads that are copied to shared memory at the start, for a row that is too long for registers.
  std::vector<int> staged = {};

  int lanes() const { return static_cast<int>(lane.extent().value()); }
  int teams_per_block() const { return threads / team; }
  int members() const { return team * cluster; }
  /// Of each thread along its row.
  Dim steps() const { return ceil_div(region.row_size(), members()); }
};

Schedule schedule(const Region& region, const GpuProperties& gpu);

/// "8 lanes along rows, teams of 128".
std::string to_string(const Schedule& schedule);

}  // namespace ferrule::cuda
