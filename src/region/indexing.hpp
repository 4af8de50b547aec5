// Points of an index space, and the guards that keep them inside a tensor.
#pragma once

#include "ops/ops.hpp"

namespace ferrule {

/// One index variable for each axis, numbered from `first_id`. An axis of size 1 gets the constant 0.
Dims point_in(const Dims& shape, int first_id = 0);
/// The members of a point that are variables.
Dims variables_among(const Dims& point);
Dims extents_of(const Dims& variables);

Dim dot(const Dims& point, const Dims& strides);
inline Dim flatten(const Dims& point, const Dims& shape) { return dot(point, dense_strides(shape)); }
Dims unflatten(Dim position, const Dims& shape);
/// The point of `to` that has the same row-major position.
inline Dims reshaped(const Dims& point, const Dims& from, const Dims& to) {
  return from == to ? point : unflatten(flatten(point, from), to);
}

/// Adds `0 <= index < size` to `guards`, leaving out what is provable.
void require_within(Dims& guards, Dim index, Dim size);

/// The point of a channels-last `input` under one `tap` of the window at `point`, with its guards added.
Dims under_window(const Window& window, const Dims& input, Dims point, const Dims& tap, Dims& guards);
/// The inverse: the place in `output` at which the window has that `tap` over `point`, with its guards added.
Dims window_over(const Window& window, const Dims& output, Dims point, const Dims& tap, Dims& guards);

}  // namespace ferrule
