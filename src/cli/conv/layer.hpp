#pragma once

#include "cli/conv/options.hpp"
#include "tune/problem.hpp"

namespace ferrule::cli {

/// The convolution that a command line describes. Directions are the user's: those of a transposed one swap
/// forward and backward data on their way into a Problem.
class ConvLayer {
 public:
  /// Refuses sizes that do not fit together, or that no machine like this one could run.
  ConvLayer(const ConvOptions& options, bool fast_math);

  /// Listed channels last, with the strides of its layout.
  const View& view(Operand operand) const { return views_.at(static_cast<size_t>(operand)); }
  int64_t bytes(Operand operand) const;

  Problem problem(Direction direction) const;
  /// That problem's inputs, in order.
  std::vector<Operand> inputs(Direction direction) const;
  static Operand result(Direction direction);

 private:
  void check_size() const;

  /// By Operand.
  std::array<View, 4> views_;
  Conv conv_;
  bool is_transposed_, has_bias_, fast_math_;
};

}  // namespace ferrule::cli
