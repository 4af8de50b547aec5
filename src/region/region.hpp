// The one form of fused pointwise and reduction work.
//
// A region is a straight-line program run at every point of an index space. The space has `outer` variables,
// whose points are independent, and `row` variables, over which Reduce instructions combine. All movement
// (reshape, transpose, broadcast, slice, pad, concat, windows) has become the offsets and guards of loads.
//
//   outer $0 < 384, row $1 < 768            softmax
//   %0 = load in0[768*$0 + $1]
//   %1 = reduce max %0
//   ...
//   store out0[768*$0 + $1] = %5
//
// Arithmetic on narrow floats has already been widened to f32 with explicit Converts; only exact functions
// (`is_exact`) and Max and Min reductions may still have narrow operands.
#pragma once

#include <string>
#include <vector>

#include "base/dtype.hpp"
#include "ops/scalar.hpp"
#include "sym/dim.hpp"

namespace ferrule {

enum class Code : uint8_t {
  /// `real` for a float type, else `integer` (U64 by its bits).
  Literal,
  /// The i64 value of `index`.
  Index,
  /// A bool: whether all `guards` hold.
  Inside,
  /// Element `index` of input `slot` where all `guards` hold. Elsewhere it is 0, and memory is not touched.
  Load,
  /// The contraction's result at this point. Only in an epilogue.
  Result,
  /// `fn(args...)`.
  Apply,
  /// `args[0]` cast to `dtype`.
  Convert,
  /// The bits of `args[0]` as `dtype`.
  Bitcast,
  /// Defines the index variable `index` from the i64 `args[0]`, to which its extent is added if negative. Out
  /// of
  /// range, the variable is 0, and a fault is raised if all `guards` hold. The extent is never 0 in a run
  /// that
  /// loads through it: such a load is guarded.
  Lookup,
  /// `args[0]` combined over the row. Never Mean. Its value is the same at every point of the row.
  Reduce,
  /// Writes `args[0]` to element `index` of output `slot`. If `index` has no row variable, once for the row.
  Store,
};

struct Instruction {
  Code code = Code::Literal;
  DType dtype = DType::F32;
  /// Positions of earlier instructions.
  std::vector<int> args = {};
  Fn fn = Fn::Add;
  ReduceKind reduction = ReduceKind::Sum;
  /// A position among the step's inputs or outputs.
  int slot = 0;
  Dim index = 0;
  /// Each holds where it is `>= 0`.
  Dims guards = {};
  double real = 0;
  int64_t integer = 0;

  bool operator==(const Instruction&) const = default;
};

struct Region {
  /// Index variables, outermost first. Either list may be empty, which is one point.
  Dims outer, row;
  std::vector<Instruction> body;

  Dim outer_size() const;
  Dim row_size() const;
  bool has(Code code) const;

  /// For each instruction, whether its value can change with any of these variables, directly, through its
  /// arguments or through a Lookup. A Reduce does not change with the row.
  std::vector<bool> varies_with(const Dims& variables) const;
  /// The instructions that `at` reads: its arguments, and the Lookups that define its variables.
  std::vector<int> dependencies(int at) const;
  /// The size symbols, in order of first appearance.
  Dims symbols() const;
};

/// The same work in canonical form: no dead instruction, variables split where that removes a division and
/// merged where all offsets allow, numbered from 0, outer ones first. Equal work gives equal text.
Region simplified(Region region);

/// With the bound symbols replaced by their values. Variables whose extent becomes 1 leave the space.
Region specialized(Region region, const Bindings& bindings);

std::string to_string(const Region& region);

}  // namespace ferrule
