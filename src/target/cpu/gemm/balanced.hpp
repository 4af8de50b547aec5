// Weights for the paired micro-kernel, which adds elements of the left operand to them.
//
// Each row and each column is divided by a power of two, so that all weights are near 1. The left operand
// takes the rows' factors over, which makes each of its elements as large as its part in the result, and
// each of its own rows is then brought near 1 too. All of that is exact. Half of the rows' factors are
// negative, or else the products of neighbours after a ReLU would sum to far more than the result.
#pragma once

#include "target/cpu/gemm/panels.hpp"

namespace ferrule::cpu {

/// The layout is that of `panels`, followed by the arrays below. Their places are in floats.
struct BalancedPanels {
  BalancedPanels(const Simd& simd, int64_t depth, int64_t columns);

  /// Whether the pairs save more than balancing the left operand costs.
  static bool pays(const Simd& simd, int64_t depth, int64_t columns);

  void pack(const Matrix& from, float* to) const;
  /// If not, the weights are sparse or too uneven, and the panels hold them unchanged.
  bool is_balanced(const float* packed) const { return packed[verdict] != 0; }

  int64_t depth;
  /// With rows of zeros that fill the kernel's last steps.
  Panels panels;
  int64_t row_factors, column_scales, column_pairs, verdict, size;
};

}  // namespace ferrule::cpu
