// What a contraction should give at chosen positions, by plain loops in double. Like the reference target it
// shares no indexing code with any solver, and unlike it, it pays only for the positions asked for.
#pragma once

#include <array>

#include "tune/problem.hpp"

namespace ferrule {

/// The parts that static products and convolutions have in common.
struct Contraction {
  explicit Contraction(const Problem& problem);

  const Problem& problem;
  std::array<const View*, 2> operands;
  const Region *epilogue, *prologue = nullptr;
  /// Of the result, which in a gated product has half of the columns.
  Shape shape;

  /// How many products a position sums, at most.
  double depth() const;
};

struct Expected {
  /// Where each position lies in the output.
  Ints offsets;
  /// Before they are rounded to the output's type.
  std::vector<double> values;
};

/// `positions` count through the result's shape in row-major order. `inputs` are flat.
Expected expected_at(const Contraction& contraction, const Tensors& inputs, const Ints& positions);

}  // namespace ferrule
