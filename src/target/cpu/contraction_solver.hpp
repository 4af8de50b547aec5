// The CPU's ways to do contractions, which compete: each has a cost, and may have configurations to tune.
#pragma once

#include "target/cpu/solvers.hpp"

namespace ferrule::cpu {

struct ContractionMethod {
  /// The names of its solver of matrix products, if it has one, and of its solver of convolutions.
  std::string_view product_name, conv_name;
  Refusal (*refusal)(const Problem& contraction);
  /// Its time as a multiple of a good direct sum's.
  double (*relative_time)(const Problem& contraction);
  /// `configuration` is empty, or one of `configurations`.
  std::unique_ptr<Launch> (*launch)(const Problem& problem, const Host& host, std::string_view configuration);
  std::vector<std::string> (*configurations)(const Problem& contraction, Effort effort) = nullptr;
  std::string (*library)() = nullptr;
  bool takes_prologues = false;
};

/// Defined only in builds with that library.
extern const ContractionMethod onednn_method;
/// Our own micro-kernel, for f32 and the narrow floats.
extern const ContractionMethod gemm_method;
/// Integers of 8 bits, with constant weights.
extern const ContractionMethod bytes_method;
/// Convolutions with fewer multiplications, under fast math.
extern const ContractionMethod winograd_method;
extern const ContractionMethod depthwise_method;

Roofline roofline_of(const Host& host);

std::vector<std::unique_ptr<Solver>> make_solvers(const ContractionMethod& method, const Host& host);

}  // namespace ferrule::cpu
