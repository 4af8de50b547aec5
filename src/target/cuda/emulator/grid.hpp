// Runs one launch on the calling thread: block after block, with a fibre for each of a block's threads.
//
// A thread runs until it meets a barrier or a warp-wide operation, and a warp as far ahead of the others as
// the barriers allow. Blocks and threads go in an order drawn from the seed, so a missing barrier changes
// results. An asynchronous copy poisons its destination when it starts, and lands only when it is waited for.
#pragma once

#include "target/cuda/driver/gpu.hpp"
#include "target/cuda/kernels/emulated/interface.cuh"

namespace ferrule::cuda {

/// A deadlock, a diverged warp, a stray or misaligned access, and a launch in which no thread waits for the
/// previous kernel are each a RunError.
void run_grid(const std::string& name, const emulated::Entry& entry, const LaunchShape& shape,
              const void* parameter, uint64_t seed);

}  // namespace ferrule::cuda
