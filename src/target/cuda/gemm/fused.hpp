// A prologue or an epilogue as a class for kernels/gemm.cuh. Offsets and pitches are arguments, so the text
// serves all sizes.
#pragma once

#include "target/cuda/gemm/geometry.hpp"
#include "tune/row_access.hpp"

namespace ferrule::cuda::gemm {

struct Access : RowAccess {
  enum class Lanes { Same, Aligned, Unaligned };

  Lanes lanes = Lanes::Aligned;

  std::string lanes_text() const;
};

struct Fused {
  /// From "{" to "};".
  std::string text;
  std::vector<Access> loads;
  Access store;
  /// Roughly, the instructions that each element costs.
  int cost = 0;

  /// For each element, of those that differ from row to row.
  int64_t loaded_bytes() const;
};

/// `region` runs over rows of `columns`, and its loads are the kernel's operands from `first_operand` on.
/// Throws Unsuited.
Fused describe_fused(const Region& region, int64_t columns, int64_t lanes, int first_operand, bool fast_math);

}  // namespace ferrule::cuda::gemm
