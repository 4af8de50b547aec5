// MIOpenDriver's output lines, which people's scripts read.
#pragma once

#include "cli/conv/layer.hpp"
#include "tune/families.hpp"
#include "tune/search.hpp"

namespace ferrule::cli {

/// What the lines call one of the driver's computations.
struct ConvNames {
  std::string_view timing, stats, verdict, dump;
};

const ConvNames& names_of(Direction direction);
constexpr ConvNames bias_gradient_names = {"Backward Bias", "", "Backward Convolution Bias",
                                           "dump_bwd_db_gpu.bin"};

const ConvSolverEntry& entry_of(const Solver& solver);

void print_solutions(const ConvNames& names, std::span<const Candidate> candidates);
void print_wall_clock(const ConvNames& names, double ms, double auxiliary_ms, double workspace_query_ms);
void print_solver(const ConvNames& names, const Solver& solver);
void print_kernel_time(const ConvNames& names, double ms);
void print_stats(const ConvLayer& layer, Direction direction, double ms);

/// MIOpenDriver's bound on the RMS error, relative to the largest magnitude.
double conv_tolerance(DType dtype, Direction direction, Family family);
/// Returns whether the check passed.
bool print_verdict(const ConvNames& names, double error, double tolerance);

}  // namespace ferrule::cli
