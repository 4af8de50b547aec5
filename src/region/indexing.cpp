#include "region/indexing.hpp"

#include <algorithm>

namespace ferrule {

Dims point_in(const Dims& shape, int first_id) {
  Dims point;
  for (const Dim size : shape) point.push_back(Dim::index(first_id++, size));
  return point;
}

Dims variables_among(const Dims& point) {
  Dims variables = point;
  std::erase_if(variables, [](Dim dim) { return !dim.is_index(); });
  return variables;
}

Dims extents_of(const Dims& variables) {
  Dims extents;
  for (const Dim variable : variables) extents.push_back(variable.extent());
  return extents;
}

Dim dot(const Dims& point, const Dims& strides) {
  Dim sum = 0;
  for (size_t axis = 0; axis < point.size(); ++axis) sum += point[axis] * strides[axis];
  return sum;
}

Dims unflatten(Dim position, const Dims& shape) {
  Dims point(shape.size());
  for (size_t axis = shape.size(); axis-- > 1;) {
    const Dim rest = floor_div(position, shape[axis]);
    point[axis] = position - rest * shape[axis];
    position = rest;
  }
  if (!shape.empty()) point[0] = position;
  return point;
}

void require_within(Dims& guards, Dim index, Dim size) {
  for (const Dim guard : {index, size - 1 - index}) {
    if (!known_le(0, guard) && std::ranges::count(guards, guard) == 0) guards.push_back(guard);
  }
}

Dims under_window(const Window& window, const Dims& input, Dims point, const Dims& tap, Dims& guards) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    Dim& at = point[axis + 1];
    at = at * window.strides[axis] + tap[axis] * window.dilations[axis] - window.pad_before[axis];
    require_within(guards, at, input[axis + 1]);
  }
  return point;
}

Dims window_over(const Window& window, const Dims& output, Dims point, const Dims& tap, Dims& guards) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    Dim& at = point[axis + 1];
    const Dim reach = at + window.pad_before[axis] - tap[axis] * window.dilations[axis];
    at = floor_div(reach, window.strides[axis]);
    require_within(guards, mod(reach, window.strides[axis]), 1);
    require_within(guards, at, output[axis + 1]);
  }
  return point;
}

}  // namespace ferrule
