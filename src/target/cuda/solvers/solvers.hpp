#pragma once

#include "target/cuda/driver/gpu.hpp"
#include "tune/solver.hpp"

namespace ferrule::cuda {

/// Generates a kernel for any region, and for any contraction spelled out as one.
std::unique_ptr<Solver> make_region_solver(Gpu& gpu);
std::unique_ptr<Solver> make_scan_solver(Gpu& gpu);
std::unique_ptr<Solver> make_attention_solver(Gpu& gpu);

// These load their library. If it is missing they throw an InputError that says so.

/// Matrix products, and the convolutions that are one.
std::unique_ptr<Solver> make_cublaslt_solver(Gpu& gpu);
std::unique_ptr<Solver> make_cudnn_solver(Gpu& gpu);

}  // namespace ferrule::cuda
