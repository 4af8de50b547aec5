// A Problem is one step's work as canonical data: operator, sizes, strides, types, epilogue and numerics.
#pragma once

#include <optional>
#include <variant>

#include "ops/ops.hpp"
#include "region/region.hpp"

namespace ferrule {

/// A strided window on one of a step's inputs, in elements. A stride may be 0 or negative; that of an axis of
/// size 1 is 0.
struct View {
  DType dtype = DType::F32;
  Dims shape, strides;
  Dim offset = 0;
  /// The buffer is a constant, so a solver may ask for it packed.
  bool is_constant = false;

  static View dense(const Type& type);
  int rank() const { return static_cast<int>(shape.size()); }
  /// Row-major with no gaps, from `offset` on.
  bool is_dense() const;
};

// A contraction's operands are inputs 0 and 1. Its epilogue is a region with no row, whose space is the
// result's shape less the axes of size 1. It reads further inputs, and ends by storing output 0 densely.

struct MatMulProblem {
  View a, b;
  Region epilogue;
  Dims result_shape() const;
};

struct ConvProblem {
  View x, w;
  Conv conv;
  Region epilogue;
  Dims result_shape() const;
};

/// The inputs are q, k, v and the bias; they may be one buffer. The output is dense.
struct AttentionProblem {
  View q, k, v;
  std::optional<View> bias;
  Attention attention;
};

/// Any other operator, on dense buffers.
struct PlainProblem {
  Op op;
  Types inputs, outputs;
};

struct Problem {
  std::variant<Region, MatMulProblem, ConvProblem, AttentionProblem, PlainProblem> work;
  /// Allows TF32 contractions and approximate functions.
  bool fast_math = false;

  template <class Work>
  const Work* as() const {
    return std::get_if<Work>(&work);
  }
};

/// Equal for equal problems, and for no others.
std::string to_string(const Problem& problem);
Problem specialized(const Problem& problem, const Bindings& bindings);

/// A region, or a contraction and its epilogue spelled out as one: the solver of last resort on any target.
std::optional<Region> as_region(const Problem& problem);

}  // namespace ferrule
