#include "target/cuda/gemm/cost.hpp"

#include <algorithm>
#include <cmath>

namespace ferrule::cuda::gemm {

double estimate_ms(const Layout& layout, const Sizes& sizes, const Fused& epilogue, const GpuProperties& gpu) {
  const device::GemmShape& shape = layout.tiling.shape;
  const device::GemmParams& p = layout.params;
  const double fill = (128.0 * (p.chunks.value - 1) + shape.last_chunk_bytes) / (128.0 * p.chunks.value);
  const double sharers = std::ceil(double(layout.blocks) / gpu.multiprocessors);
  const double tiles = std::ceil(double(p.tiles) * layout.tiling.cluster() / gpu.multiprocessors);
  const double multiply = layout.steps() * std::max(4 * fill * shape.rows() / 64 * std::max(shape.columns / 2, 16 + shape.columns / 4), 150 / sharers);
  const double b_bytes = p.keeps_b ? 0 : layout.steps() * shape.columns * 128.0 / (shape.sharing == device::Sharing::Weights ? 2 : 1);
  const double copy = (layout.copies() * p.a_copy_bytes * fill + b_bytes) / 45;
  const double moved = byte_size(epilogue.store.dtype) + epilogue.loaded_bytes();
  const double finish = 200 + shape.rows() * shape.columns * std::max(moved / 48, (epilogue.cost + 2) / 100.0) / layout.tiling.splits +
                        (layout.tiling.splits > 1 ? 400 + shape.rows() * shape.columns * 4 / 30.0 : 0);
  const double main = std::max(multiply, copy);
  const double busy = shape.teams == 2 || sharers > 1 ? tiles * std::max(main, finish) + std::min(main, finish) : tiles * (main + finish);
  const double bytes = sizes.rows() * (sizes.columns * moved + byte_size(sizes.dtype, sizes.channels * sizes.groups)) + 128.0 * layout.steps() * layout.tiling.splits * p.packed_columns;
  const double cycles = std::pow(std::pow(busy, 4) + std::pow(bytes / (13.0 * gpu.multiprocessors), 4), 0.25) + (shape.is_light ? 3000 : 4200);
  return cycles / 1.7e6;
}

}  // namespace ferrule::cuda::gemm
