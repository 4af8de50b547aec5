#include "fuse/views.hpp"

#include <algorithm>

#include "ops/builder.hpp"
#include "region/indexing.hpp"

namespace ferrule {

Dims point_behind(const Node& view, Dims point) {
  const Dims& shape = view.input(0).shape();
  if (view.is<Reshape>()) return reshaped(point, view.output().shape(), shape);
  if (view.is<Transpose>()) return permuted(point, inverse_permutation(view.attrs<Transpose>().perm));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      point[axis] = 0;
    } else if (const auto* slice = view.op().as<Slice>()) {
      point[axis] = slice->starts[axis] + point[axis] * slice->steps[axis];
    }
  }
  return point;
}

bool set_strides(View& view, const Dims& point, Dim index) {
  view.strides.clear();
  for (const Dim axis : point) {
    const std::optional<Dim> stride = linear_coefficient(index, axis);
    if (!stride) return false;
    view.strides.push_back(*stride);
    index = index - *stride * axis;
  }
  view.offset = index;
  return true;
}

std::optional<Operand> strided_operand(Value value) {
  const Dims axes = point_in(value.shape());
  Dims point = axes;
  Value stored = value;
  for (; is_view(stored.node()); stored = stored.node().input(0)) point = point_behind(stored.node(), point);

  View view = {.dtype = value.dtype(), .shape = value.shape(), .is_constant = stored.node().is<Constant>()};
  if (!set_strides(view, axes, flatten(point, stored.shape()))) return std::nullopt;
  return Operand{stored, std::move(view)};
}

Operand dense_operand(Value value) {
  Operand operand = {value, View::dense(value.type())};
  while (const Node* reshape = operand.stored.producer<Reshape>()) operand.stored = reshape->input(0);
  operand.view.is_constant = operand.stored.node().is<Constant>();
  return operand;
}

}  // namespace ferrule
