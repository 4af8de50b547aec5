#pragma once

#include "target/cuda/emit/schedule.hpp"

namespace ferrule::cuda {

/// A region as a kernel. Its parameter is a list of 8-byte words: the addresses of the slots in `inputs`
/// and `outputs` and of the fault, the overlap, then the values of `sizes`. Static sizes are part of the
/// text; users' names never are.
struct RegionSource {
  KernelSource source;
  std::vector<int> inputs, outputs;
  Dims sizes;
  Dim blocks;
  int threads = 0;
  int shared_bytes = 0;
};

/// Whether an index may pass 32 bits, at these sizes and any of the other symbols.
bool needs_64_bits(const Region& region, const Bindings& bindings);

RegionSource emit_region(const Schedule& schedule, bool is_64_bit);

}  // namespace ferrule::cuda
