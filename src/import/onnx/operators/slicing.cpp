// Operators that cut, join or extend tensors along their axes.
#include <algorithm>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/operators/ordinary_sizes.hpp"

namespace ferrule::onnx {
namespace {

/// The axes that a list applies to: those named, or else the first `count`.
Ints listed_axes(const Call& call, size_t input, size_t count) {
  const Ints axes = call.integer_list("axes", input);
  return checked_axes(axes.empty() ? axis_range(0, static_cast<int64_t>(count)) : axes, call.input(0).rank());
}

/// One end of a slice, counted from the start of an axis of `length`, within [low, high].
Dim slice_bound(Builder& b, const Call& call, Dim bound, Dim length, Dim low, Dim high) {
  // Exporters say "to the end" with the largest int64 or int32, or with a billion.
  constexpr int64_t endless = 1'000'000'000;
  if (bound.is_constant()) {
    const int64_t reach = length.constant().value_or(endless);
    if (bound.value() >= reach) return high;
    if (bound.value() < -reach) return min(low, high);
    return min(max(bound.value() < 0 ? bound + length : bound, low), high);
  }
  const auto clamped = [&] {
    const Dim near = min(max(bound, -length - 1), length);
    return min(max(near + is_less(near, 0) * length, low), high);
  };
  if (call.known.symbols().is_computed(bound)) return clamped();
  const bool from_end = known_lt(bound, 0);
  const Dim position = from_end ? bound + length : bound;
  if (known_le(high, position)) return high;
  if (from_end && known_le(position, low)) return low;
  if (at_ordinary_sizes(position - (from_end ? low : 0)) < 0 || at_ordinary_sizes(high - position) < 0)
    return clamped();
  // `table[:n]` is meant to have n rows. Assuming so keeps n, and not a minimum, in every later shape.
  const std::string reason = format("node {} (Slice) needs {} to lie within an axis of size {}",
                                    quote(b.node_name()), to_string(bound), to_string(length));
  b.graph().assume(position - (from_end ? low : 0), reason);
  b.graph().assume(high - position, reason);
  return position;
}

Results slice(Builder& b, const Call& call) {
  Value x = call.input(0, 1);
  const Dims starts = call.list("starts", 1), ends = call.list("ends", 2);
  const Ints axes = listed_axes(call, 3, starts.size());
  const Ints steps = call.has_input(4) ? call.known_integers(4) : Ints(axes.size(), 1);
  expect_count("starts", starts.size(), axes.size());
  expect_count("ends", ends.size(), axes.size());
  expect_count("steps", steps.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) fail("a step must not be 0");
    const int64_t step = std::clamp<int64_t>(steps[i], -INT32_MAX, INT32_MAX);
    const Dim length = x.dim(axes[i]), last = step > 0 ? length : length - 1;
    const Dim start = slice_bound(b, call, starts[i], length, 0, last);
    const Dim end = slice_bound(b, call, ends[i], length, step > 0 ? 0 : -1, last);
    const Dim size = max(ceil_div(step > 0 ? end - start : start - end, std::abs(step)), 0);
    x = b.slice(x, axes[i], size == 0 ? 0 : start, size, known_le(size, 1) ? 1 : step);
  }
  return x;
}

Results split(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.axis(x.rank(), 0), count = std::ssize(call.node.outputs);
  const Dim length = x.dim(axis);
  Dims sizes =
      call.has_input(1) && !call.known.tensor(call.input(1)) ? call.known_sizes(1) : call.list("split", 1);
  if (sizes.empty()) {
    expect_count("the list of outputs", count,
                 expect_positive("num_outputs", call.integer("num_outputs", count)));
    // From opset 18 the last part may be shorter.
    sizes.assign(count,
                 call.opset < 18 ? exact_quotient(b, "the axis", length, count) : ceil_div(length, count));
    sizes.back() = length - sizes[0] * (count - 1);
  }
  expect_count("split", sizes.size(), count);
  expect_sizes(b, "the sizes", sizes);
  Dims starts = {0};
  for (Dim size : sizes) starts.push_back(starts.back() + size);
  if (known_ne(starts.back(), length)) {
    fail("the sizes {} do not add up to {}", to_string(sizes), to_string(length));
  }
  b.assume_equal(starts.back(), length);
  Values parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(b.slice(x, axis, starts[i], sizes[i]));
  return parts;
}

Results concat(Builder& b, const Call& call) {
  Values parts = call.all_inputs();
  // PyTorch lets an empty vector join tensors of any rank, and exports it so.
  std::erase_if(parts, [](Value part) { return part.shape() == Dims{0}; });
  if (parts.empty()) return call.input(0);
  return b.concat(parts, call.axis(parts[0].rank(), std::nullopt));
}

/// Pads one axis with its own elements.
Value extend(Builder& b, Value x, int64_t axis, Dim before, Dim after, std::string_view mode) {
  if (before == 0 && after == 0) return x;
  const Dim length = x.dim(axis);
  const auto value_of = [&](Dim dim) { return list_value(b, {dim}, {}); };
  Value index = b.sub(positions(b, before + length + after), value_of(before));
  if (mode == "edge") {
    index = clamp(b, index, 0.0, value_of(length - 1));
  } else if (mode == "wrap") {
    index = b.apply(Fn::Mod, index, value_of(length));
  } else {
    const Value period = value_of(2 * (length - 1));
    index = b.apply(Fn::Mod, index, period);
    index = b.apply(Fn::Min, index, b.sub(period, index));
  }
  return b.gather(x, axis, {index});
}

Results pad(Builder& b, const Call& call) {
  Value x = call.input(0);
  const Dims pads = call.list("pads", 1);
  const Ints axes = listed_axes(call, 3, x.rank());
  expect_count("pads", pads.size(), 2 * axes.size());
  Dims before(x.rank()), after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) before[axes[i]] = pads[i], after[axes[i]] = pads[axes.size() + i];

  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    const bool has_fill = call.has_input(2) && call.input(2).type().size() != 0;
    return b.pad(x, before, after,
                 has_fill ? call.scalar_input(b, 2) : b.scalar(x.dtype(), call.real("value", 0)));
  }
  for (int64_t axis : axes) {
    x = pad_axis(b, x, axis, min(before[axis], 0), min(after[axis], 0), 0);
    x = extend(b, x, axis, max(before[axis], 0), max(after[axis], 0), mode);
  }
  return x;
}

Results center_crop_pad(Builder& b, const Call& call) {
  Value x = call.input(0);
  const Dims sizes = call.known_sizes(1);
  const Ints axes = checked_axes(call.integers("axes", axis_range(0, x.rank())), x.rank());
  expect_count("the shape", sizes.size(), axes.size());
  expect_sizes(b, "the shape", sizes);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = sizes[i] - x.dim(axes[i]);
    const Dim before = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    x = pad_axis(b, x, axes[i], before, growth - before, 0);
  }
  return x;
}

}  // namespace

Importers slicing_importers() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", concat},
      {"Pad", pad},
      {"Slice", slice},
      {"Split", split},
  };
}

}  // namespace ferrule::onnx
