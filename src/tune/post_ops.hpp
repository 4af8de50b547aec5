#pragma once

#include "tune/problem.hpp"

namespace ferrule {

/// One link of an epilogue in the form that vendor libraries take: `x = fn(x)` or `x = fn(x, operand)`.
struct PostOp {
  enum class Operand {
    None,
    /// `value`.
    Scalar,
    /// A dense vector along the result's last axis: a bias.
    Channel,
    /// A dense tensor of the result's shape: a residual.
    Full,
  };
  Fn fn = Fn::Add;
  Operand operand = Operand::None;
  double value = 0;
  /// Where a Channel or Full operand starts: a step input, and an offset in elements of `dtype`.
  int slot = 0;
  Dim offset = 0;
  DType dtype = DType::F32;

  bool is(Fn f, Operand o) const { return fn == f && operand == o; }
};

struct PostOps {
  std::vector<PostOp> chain;
  /// The type stored.
  DType output = DType::F32;
};

/// The epilogue of a float contraction as a chain computed at full width and rounded once, if it is one.
std::optional<PostOps> as_post_ops(const Region& epilogue, const Dims& result_shape);

}  // namespace ferrule
