#include "import/onnx/operators/common.hpp"

#include <algorithm>

namespace ferrule::onnx {

int64_t checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for a tensor with {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints checked_axes(Ints axes, int rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = checked_axis(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) fail("axis {} is named twice", *axis);
  }
  return axes;
}

Ints axis_range(int64_t first, int64_t last) {
  Ints axes;
  for (int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

void expect_count(std::string_view what, size_t found, size_t expected) {
  if (found != expected) fail("{} has {} elements but must have {}", what, found, expected);
}

int64_t expect_positive(std::string_view what, int64_t value) {
  if (value < 1 || value > INT32_MAX) fail("{} is {} but must be from 1 to {}", what, value, INT32_MAX);
  return value;
}

void expect_sizes(Builder& b, std::string_view what, const Dims& sizes) {
  for (Dim size : sizes) {
    if (!known_le(0, size))
      b.graph().assume(size, format("{} {} must not be negative", what, to_string(sizes)));
  }
}

Value expect_shape(Builder& b, std::string_view what, Value x, const Dims& shape) {
  if (!std::ranges::equal(x.shape(), shape, [](Dim given, Dim wanted) { return !known_ne(given, wanted); }))
    fail("{} must have the shape {}, not {}", what, to_string(shape), to_string(x.shape()));
  for (int axis = 0; axis < x.rank(); ++axis) b.assume_equal(x.dim(axis), shape[axis]);
  return b.reshape(x, shape);
}

Dim exact_quotient(Builder& b, std::string_view what, Dim size, Dim parts) {
  const Dim quotient = floor_div(size, parts);
  b.graph().assume(quotient * parts - size,
                   format("{} ({}) must be a multiple of {}", what, to_string(size), to_string(parts)));
  return quotient;
}

Dims sizes_of(Value x, int64_t first, int64_t last) { return permuted(x.shape(), axis_range(first, last)); }

Dims joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value remove_axes(Builder& b, Value x, const Ints& axes) {
  Ints kept = axis_range(0, x.rank());
  for (int64_t axis : axes) std::erase(kept, axis);
  return b.reshape(x, permuted(x.shape(), kept));
}

Value aligned_to(Builder& b, Value x, int64_t axis, int rank) {
  if (axis + x.rank() > rank) fail("{} has too many axes for an input with {}", to_string(x.type()), rank);
  return b.reshape(x, joined(x.shape(), Dims(rank - axis - x.rank(), 1)));
}

Value repeat_axis(Builder& b, Value x, int64_t axis, Dim whole, Dim each) {
  const auto with_sizes = [&](const Dims& sizes) {
    return joined(joined(sizes_of(x, 0, axis), sizes), sizes_of(x, axis + 1, x.rank()));
  };
  const Dim size = x.dim(axis);
  const Dims shape = with_sizes({whole * size * each});
  if (size == 1 || whole * each == 1) return b.broadcast(x, shape);
  return b.reshape(b.broadcast(b.reshape(x, with_sizes({1, size, 1})), with_sizes({whole, size, each})),
                   shape);
}

Value pad_axis(Builder& b, Value x, int64_t axis, Dim before, Dim after, double fill) {
  Dims all_before(x.rank()), all_after(x.rank());
  all_before[axis] = before;
  all_after[axis] = after;
  return b.pad(x, all_before, all_after, b.scalar(x.dtype(), fill));
}

Values components(Builder& b, Value x) {
  const int last = x.rank() - 1;
  Values parts;
  for (int64_t i = 0; i < x.dim(last).value(); ++i)
    parts.push_back(remove_axes(b, b.slice(x, last, i, 1), {last}));
  return parts;
}

Value index_input(Builder& b, const Call& call, size_t i, int min_rank, int max_rank) {
  const Value indices = call.input(i, min_rank, max_rank);
  if (!is_integer(indices.dtype())) fail("the indices are {}, not integers", to_string(indices.type()));
  return b.cast(indices, DType::I64);
}

Value lp_norm(Builder& b, Value x, int64_t p, const std::function<Value(Value)>& sum) {
  if (expect_positive("p", p) == 1) return sum(b.apply(Fn::Abs, x));
  if (p == 2) return b.apply(Fn::Sqrt, sum(b.mul(x, x)));
  const auto power = static_cast<double>(p);
  return b.apply(Fn::Pow, sum(b.apply(Fn::Pow, b.apply(Fn::Abs, x), power)), 1 / power);
}

}  // namespace ferrule::onnx
