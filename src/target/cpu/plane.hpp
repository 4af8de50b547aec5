// A convolution over one or two spatial axes, in numbers. A line is an image of one row.
#pragma once

#include "target/cpu/operands.hpp"

namespace ferrule::cpu {

struct Plane {
  struct Axis {
    int64_t size = 1, pitch = 0, results = 1, taps = 1, stride = 1, dilation = 1, pad = 0;
  };

  /// Open sizes count as typical ones.
  explicit Plane(const ConvProblem& problem)
      : images(typical(problem.x.shape[0])),
        image_pitch(typical(problem.x.strides[0])),
        offset(typical(problem.x.offset)),
        groups(problem.conv.groups),
        channels(typical(problem.w.shape.back())),
        filters(typical(problem.w.shape[0]) / groups) {
    const int rank = problem.conv.window.rank();
    x = axis_of(problem, rank - 1);
    if (rank == 2) y = axis_of(problem, 0);
  }

  static Axis axis_of(const ConvProblem& problem, int axis) {
    const Window& window = problem.conv.window;
    return {typical(problem.x.shape[axis + 1]),
            typical(problem.x.strides[axis + 1]),
            typical(problem.y.shape[axis + 1]),
            typical(problem.w.shape[axis + 1]),
            window.strides[axis],
            window.dilations[axis],
            typical(window.pad_before[axis])};
  }

  /// Why kernels that read f32 pixels in place, with weights packed once, cannot take it.
  static std::optional<std::string> refusal(const ConvProblem& conv) {
    if (conv.x.dtype != DType::F32 || conv.x.rank() < 3 || conv.x.rank() > 4)
      return "not f32 over one or two axes";
    if (conv.direction != Direction::Forward || !writes_rows(conv))
      return "not forward into a channels-last result";
    const View& w = conv.w;
    if (!w.is_constant || !is_static(w.shape) || !w.is_dense() || product(w.shape) == 0 ||
        conv.x.strides.back() != 1)
      return "strided or changing operands";
    return std::nullopt;
  }

  int64_t pixels() const { return images * y.results * x.results; }
  int64_t taps() const { return y.taps * x.taps; }

  Axis y, x;
  int64_t images, image_pitch, offset, groups;
  /// Of one group.
  int64_t channels, filters;
};

}  // namespace ferrule::cpu
