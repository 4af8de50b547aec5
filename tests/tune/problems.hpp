#pragma once

#include "tune/problem.hpp"

namespace ferrule {

struct Geometry {
  int64_t batch = 1, channels = 4, filters = 4, groups = 1;
  Ints size = {6, 6}, taps = {3, 3};
  /// The same along every axis.
  int64_t stride = 1, dilation = 1, pad = 0;
};

enum class Layout { ChannelsLast, ChannelsFirst };

Problem conv_problem(const Geometry& geometry, Direction direction = Direction::Forward,
                     DType dtype = DType::F32, Layout layout = Layout::ChannelsLast, bool fast_math = false);

/// With constant weights.
Problem product_problem(int64_t rows, int64_t depth, int64_t columns, DType dtype = DType::F32);

/// Of the largest error, relative to the largest value.
double bound_for(DType dtype, bool uses_tf32);

/// The contraction with the epilogue of a residual block.
Problem with_bias_residual_relu(Problem problem);

}  // namespace ferrule
