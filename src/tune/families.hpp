#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace ferrule {

/// The families of convolution solvers, by MIOpen's numbers.
enum class Family { Gemm = 0, Direct = 1, Fft = 2, Winograd = 3, ImplicitGemm = 5 };

/// "GEMM", "Direct", "FFT", "Winograd", "Implicit GEMM".
std::string_view name_of(Family family);

struct ConvSolverEntry {
  /// Users' scripts hold these numbers, so none is ever given to another solver.
  int id;
  std::string_view name;
  Family family;
};

/// Of all targets.
std::span<const ConvSolverEntry> conv_solver_table();
/// By name or number. Null if there is none.
const ConvSolverEntry* find_conv_solver(std::string_view name_or_id);

}  // namespace ferrule
