#pragma once

#include "target/cuda/driver/gpu.hpp"
#include "tune/solver.hpp"

namespace ferrule::cuda {

Roofline roofline_of(const GpuProperties& gpu);
/// What a vendor's library usually takes for a contraction.
double library_ms(const GpuProperties& gpu, const Problem& contraction);
/// What a depthwise convolution takes as a step of its own.
double depthwise_ms(Gpu& gpu, const Problem& problem);

/// Generates a kernel for any region, and for any matrix product spelled out as one.
std::unique_ptr<Solver> make_region_solver(Gpu& gpu);
/// Products with packed weights, or with few rows.
std::unique_ptr<Solver> make_streamed_solver(Gpu& gpu);
/// Depthwise convolutions of large images.
std::unique_ptr<Solver> make_sliding_solver(Gpu& gpu);
std::unique_ptr<Solver> make_scan_solver(Gpu& gpu);
std::unique_ptr<Solver> make_scatter_solver(Gpu& gpu);
std::unique_ptr<Solver> make_top_k_solver(Gpu& gpu);
std::unique_ptr<Solver> make_random_solver(Gpu& gpu);
std::unique_ptr<Solver> make_fft_solver(Gpu& gpu);
std::unique_ptr<Solver> make_roi_pool_solver(Gpu& gpu);
std::unique_ptr<Solver> make_non_zero_solver(Gpu& gpu);
std::unique_ptr<Solver> make_suppress_solver(Gpu& gpu);
std::unique_ptr<Solver> make_attention_solver(Gpu& gpu);
std::unique_ptr<Solver> make_cached_attention_solver(Gpu& gpu);

// For sm_90 alone.

std::unique_ptr<Solver> make_recurrence_solver(Gpu& gpu);
std::unique_ptr<Solver> make_wgmma_attention_solver(Gpu& gpu);
std::unique_ptr<Solver> make_matvec_solver(Gpu& gpu);
std::unique_ptr<Solver> make_group_norm_solver(Gpu& gpu);
/// Of products and of convolutions.
std::vector<std::unique_ptr<Solver>> make_wgmma_solvers(Gpu& gpu);

// These load their library. If it is missing they throw an InputError that says so.

std::unique_ptr<Solver> make_cublaslt_solver(Gpu& gpu);
/// One solver for each family of its engines.
std::vector<std::unique_ptr<Solver>> make_cudnn_solvers(Gpu& gpu);

/// The configurations of the first `most` in a ranking, but for the very first, which is the default.
template <class Ranking, class Name>
std::vector<std::string> runners_up(const Ranking& ranking, size_t most, Name name) {
  std::vector<std::string> texts;
  for (size_t i = 1; i < std::min(ranking.size(), most); ++i) texts.push_back(name(ranking[i]));
  return texts;
}

/// "cuDNN 9.14.0" for 91400.
inline std::string library_version(std::string_view name, size_t number) {
  return format("{} {}.{}.{}", name, number / 10000, number / 100 % 100, number % 100);
}

}  // namespace ferrule::cuda
