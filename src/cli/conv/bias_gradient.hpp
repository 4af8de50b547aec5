#pragma once

#include "cli/options.hpp"

namespace ferrule::cli {

struct BiasGradient {
  Tensor values;
  /// The mean of `iterations` runs after a first.
  double ms = 0;
  /// RMS, relative to the largest magnitude. NaN if anything is not finite.
  double error = 0;
};

/// Sums the output's gradient, which is flat and laid out as `view`, for each channel. It is a reduction and
/// no convolution, so it is compiled as a model and no family's setting bears on it.
BiasGradient compute_bias_gradient(const Tensor& gradient, const View& view, const CompileOptions& options,
                                   int64_t iterations);

}  // namespace ferrule::cli
