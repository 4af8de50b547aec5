// The ways to cut a product into tiles, and what follows from each for the grid and for shared memory.
#pragma once

#include "target/cuda/driver/gpu.hpp"
#include "target/cuda/gemm/work.hpp"
#include "target/cuda/kernels/gemm_params.cuh"

namespace ferrule::cuda::gemm {

struct Tiling {
  device::GemmShape shape;
  /// The blocks that share a sum, and those that share weights.
  int splits = 1, sharers = 1;

  int cluster() const { return splits * sharers; }
};

/// "64x128 in turns, pairs": its configuration in a database.
std::string to_string(const Tiling& tiling);

/// Large clusters leave some of each group of multiprocessors out.
int usable_multiprocessors(int cluster, const GpuProperties& gpu);

/// Each suits the weights, but perhaps not the other sizes.
std::vector<Tiling> tilings_for(const Sizes& sizes);

/// For how many units of columns the epilogue's operands fit the registers that the sums leave.
int64_t units_ahead(const Work& work, const device::GemmShape& shape);

/// A tiling at some sizes.
struct Layout {
  Tiling tiling;
  /// All but the addresses.
  device::GemmParams params;
  device::TensorMapFields a;
  int64_t groups_in_block = 1;
  int blocks = 0, shared_bytes = 0;

  /// Of a block, for one tile.
  int copies() const { return (params.copies + tiling.splits - 1) / tiling.splits; }
  int steps() const { return copies() * tiling.shape.steps_for_a_copy(); }
  /// The most tiles that a block takes.
  int rounds() const { return (params.tiles * tiling.cluster() + blocks - 1) / blocks; }
};

/// Nothing if it does not fit the sizes or the card.
std::optional<Layout> lay_out(const Tiling& tiling, const Sizes& sizes, const Work& work,
                              const GpuProperties& gpu);

}  // namespace ferrule::cuda::gemm
