// Operators that cut, join or extend tensors along their axes.
#include <algorithm>

#include "import/tf/operators/table.hpp"

namespace ferrule::tf {
namespace {

using onnx::expect_count;
using onnx::is_less;

Value reversed(Builder& b, Value x, int64_t axis) {
  return b.slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
}

Results slice(Builder& b, const Call& call) {
  Value x = call.input(0);
  const Dims starts = call.known_sizes(1), sizes = call.known_dims(2);
  expect_count("begin", starts.size(), x.rank());
  expect_count("size", sizes.size(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim start = starts[axis], to_the_end = is_less(sizes[axis], 0);
    x = b.slice(x, axis, start, sizes[axis] + to_the_end * (x.dim(axis) - start + 1));
  }
  return x;
}

/// Python's `start:end:step` along one axis.
Value python_slice(Builder& b, const Call& call, Value x, int64_t axis, std::optional<Dim> start,
                   std::optional<Dim> end, int64_t step) {
  const Dim first = start.value_or(step > 0 ? 0 : -1), stop = end.value_or(step > 0 ? INT64_MAX : INT64_MIN);
  const Value y =
      as_onnx(b, call, "Slice", {x, list(b, {first}), list(b, {stop}), list(b, {axis}), list(b, {step})})[0];
  if (step > 0 || !start) return y;
  // Backward from before the first element is nothing, where ONNX starts at the first.
  return b.slice(y, axis, 0, y.dim(axis) * (1 - is_less(*start, -x.dim(axis))));
}

/// Python's subscript. Bit `i` of each mask says what kind of item the `i`th is.
Results strided_slice(Builder& b, const Call& call) {
  Value x = call.input(0);
  const Dims starts = call.known_dims(1), ends = call.known_dims(2);
  const Ints steps = call.known_integers(3);
  expect_count("end", ends.size(), starts.size());
  expect_count("strides", steps.size(), starts.size());
  onnx::check_rank(starts.size());
  const auto is = [&](std::string_view mask, size_t i) { return (call.integer(mask, 0) >> i & 1) != 0; };
  int64_t unnamed_axes = x.rank();
  for (size_t i = 0; i < starts.size(); ++i)
    unnamed_axes -= is("ellipsis_mask", i) || is("new_axis_mask", i) ? 0 : 1;
  if (unnamed_axes < 0) fail("there are too many subscripts for {}", to_string(x.type()));

  Dims shape;
  int64_t axis = 0;
  const auto keep_unnamed_axes = [&] {
    for (; unnamed_axes > 0; --unnamed_axes) shape.push_back(x.dim(axis++));
  };
  for (size_t i = 0; i < starts.size(); ++i) {
    if (is("ellipsis_mask", i)) {
      keep_unnamed_axes();
    } else if (is("new_axis_mask", i)) {
      shape.emplace_back(1);
    } else if (is("shrink_axis_mask", i)) {
      x = b.slice(x, axis, starts[i] + is_less(starts[i], 0) * x.dim(axis), 1);
      ++axis;
    } else {
      x = python_slice(b, call, x, axis, is("begin_mask", i) ? std::nullopt : std::optional(starts[i]),
                       is("end_mask", i) ? std::nullopt : std::optional(ends[i]), steps[i]);
      shape.push_back(x.dim(axis++));
    }
  }
  keep_unnamed_axes();
  return b.reshape(x, shape);
}

Results reverse(Builder& b, const Call& call) {
  Value x = call.input(0);
  for (const int64_t axis : onnx::checked_axes(call.known_integers(1), x.rank())) x = reversed(b, x, axis);
  return x;
}

/// Builds only the parts that something reads, since a few bytes of a file can ask for any number.
Results equal_parts(Builder& b, const Call& call, Value x, int64_t axis, int64_t count) {
  const Dim size = onnx::exact_quotient(b, "the axis", x.dim(axis), count);
  Values parts(std::min<size_t>(count, call.node.outputs.size()));
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    if (call.wants_output(i)) parts[i] = b.slice(x, axis, size * i, size);
  }
  return parts;
}

Results split(Builder& b, const Call& call) {
  const Value x = call.input(1, 1);
  const int64_t count = onnx::expect_positive("num_split", call.integer("num_split"));
  return equal_parts(b, call, x, axis_input(call, 0, x.rank()), count);
}

Results unpack(Builder& b, const Call& call) {
  const Value x = call.input(0, 1);
  const int64_t axis = call.axis(x.rank(), 0), count = onnx::expect_positive("num", call.integer("num"));
  b.assume_equal(x.dim(axis), count);
  Results parts = equal_parts(b, call, x, axis, count);
  for (Value& part : parts) {
    if (part) part = onnx::remove_axes(b, part, {axis});
  }
  return parts;
}

Results split_by_sizes(Builder& b, const Call& call) {
  const Value x = call.input(0, 1);
  const int64_t axis = axis_input(call, 2, x.rank());
  Dims sizes = call.list("size_splits", 1);
  if (const auto open = std::ranges::find(sizes, Dim(-1)); open != sizes.end()) {
    Dim rest = x.dim(axis) - 1;
    for (const Dim size : sizes) rest = rest - size;
    *open = rest;
  }
  return as_onnx(b, call, "Split", {x, list(b, sizes)}, {integers("axis", {axis})}, sizes.size());
}

Results concat(Builder& b, const Call& call) {
  const Values parts(call.all_inputs().begin(), call.operands.end() - 1);
  return b.concat(parts, axis_input(call, parts.size(), call.input(0).rank()));
}

Results pack(Builder& b, const Call& call) {
  const int64_t axis = call.axis(call.input(0).rank() + 1, 0);
  Values parts = call.all_inputs();
  for (Value& part : parts) part = as_onnx(b, call, "Unsqueeze", {part, list(b, {axis})})[0];
  return b.concat(parts, axis);
}

Results pad(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const auto [before, after] = margins_input(b, call, 1, x.rank());
  return b.pad(x, before, after, call.has_input(2) ? call.scalar_input(b, 2) : b.scalar(x.dtype(), 0));
}

Results mirror_pad(Builder& b, const Call& call) {
  Value x = call.input(0);
  const auto [before, after] = margins_input(b, call, 1, x.rank());
  const int64_t skipped = call.choice("mode", {"REFLECT", "SYMMETRIC"}) == "REFLECT" ? 1 : 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Value front = b.slice(x, axis, before[axis] + skipped - 1, before[axis], -1);
    const Value back = b.slice(x, axis, x.dim(axis) - 1 - skipped, after[axis], -1);
    x = b.concat({front, x, back}, axis);
  }
  return x;
}

}  // namespace

Importers slicing_importers() {
  return {
      {"ConcatV2", concat},
      {"MirrorPad", mirror_pad},
      {"Pack", pack},
      {"Pad", pad},
      {"PadV2", pad},
      {"ReverseV2", reverse},
      {"Slice", slice},
      {"Split", split},
      {"SplitV", split_by_sizes},
      {"StridedSlice", strided_slice},
      {"Unpack", unpack},
  };
}

}  // namespace ferrule::tf
