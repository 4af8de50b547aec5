// A prologue or an epilogue as a class for kernels/gemm.cuh and its kin. Offsets and pitches are arguments,
// so the text serves all sizes.
#pragma once

#include "target/cuda/gemm/geometry.hpp"
#include "target/cuda/solvers/fused_form.hpp"
#include "tune/row_access.hpp"

namespace ferrule::cuda::gemm {

struct Access : RowAccess {
  enum class Lanes { Same, Aligned, Unaligned };

  Lanes lanes = Lanes::Aligned;

  std::string lanes_text() const;
  Place place(const Bindings& bindings) const { return Place::of(slot, dtype, offset.evaluate(bindings)); }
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
/// One that reduces has a single row, which a block's threads hold in their order. Throws Unsuited.
Fused describe_fused(Region region, int64_t columns, int64_t lanes, int first_operand, bool fast_math);

/// A kernel's operands at some sizes.
class BoundOperands {
 public:
  void add(const Fused& fused, const Bindings& bindings);
  void fill(device::GemmOperand* operands, std::span<void* const> inputs) const;

 private:
  std::vector<std::pair<Place, device::GemmOperand>> operands_;
};

}  // namespace ferrule::cuda::gemm
