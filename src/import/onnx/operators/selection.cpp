// Operators whose results have a size that the data decides. Each marks what it keeps in a mask, and the host
// reads one number: how many that is.
#include "ops/selection.hpp"

#include "import/onnx/control_flow.hpp"
#include "import/onnx/operators/common.hpp"
#include "ops/top_k.hpp"

namespace ferrule::onnx {
namespace {

Value flattened(Builder& b, Value x) { return b.reshape(x, {x.type().size()}); }

/// Where the flattened mask is true, as i64[count].
Value true_positions(Builder& b, KnownValues& known, Value mask) {
  mask = flattened(b, mask);
  const Value total = b.reduce(ReduceKind::Sum, b.cast(mask, DType::I64), {0});
  const Value all = b.make(NonZero{}, {mask});
  return b.slice(all, 0, 0, known.read_sizes(b, total, {0, mask.dim(0).bounds().max})[0]);
}

/// The index along each axis of these positions in a flattened tensor, each as i64[1, count].
Values coordinates(Builder& b, Value flat, const Dims& shape) {
  const Dims strides = dense_strides(shape);
  Values rows;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Value steps = strides[axis] == 1 ? flat : b.div(flat, b.dim_value(strides[axis]));
    rows.push_back(
        b.reshape(axis == 0 ? steps : b.apply(Fn::Mod, steps, b.dim_value(shape[axis])), {1, flat.dim(0)}));
  }
  return rows;
}

Results non_zero(Builder& b, const Call& call) {
  const Value x = call.input(0), found = true_positions(b, call.known, b.cast(x, DType::Bool));
  if (x.rank() == 0) return b.full({DType::I64, {0, found.dim(0)}}, 0);
  return b.concat(coordinates(b, found, x.shape()), 0);
}

Results compress(Builder& b, const Call& call) {
  const Value x = call.has("axis") ? call.input(0, 1) : flattened(b, call.input(0));
  return b.gather(x, call.axis(x.rank(), 0), {true_positions(b, call.known, call.input(1, 1, 1))});
}

/// f32[..., 4] with the lower corner first.
Value box_corners(Builder& b, Value boxes, bool is_centered) {
  const Value first = b.slice(boxes, 2, 0, 2), second = b.slice(boxes, 2, 2, 2);
  if (!is_centered) return b.concat({b.apply(Fn::Min, first, second), b.apply(Fn::Max, first, second)}, 2);
  const Value half = b.mul(second, 0.5);
  return b.concat({b.sub(first, half), b.add(first, half)}, 2);
}

Results non_max_suppression(Builder& b, const Call& call) {
  const Value scores = call.input(1, 3, 3);
  const Dim batch = scores.dim(0), groups = batch * scores.dim(1), count = scores.dim(2);
  b.assume_equal(call.input(0, 3, 3).dim(2), 4);
  const Value boxes =
      box_corners(b, b.reshape(call.input(0), {batch, count, 4}), call.flag("center_point_box"));

  const Value order = top_k(b, scores, 2, count);
  const Value sorted_boxes = b.gather(boxes, 0, {b.iota(order.shape(), 0), order});
  const Value eligible = call.has_input(4)
                             ? b.apply(Fn::Less, call.scalar_input(b, 4), take_along(b, scores, 2, order))
                             : b.full({DType::Bool, scores.shape()}, 1);
  const Value kept =
      b.make(Suppress{}, {b.reshape(sorted_boxes, {groups, count, 4}), b.reshape(eligible, {groups, count}),
                          call.has_input(3) ? call.scalar_input(b, 3) : b.scalar(DType::F32, 0),
                          call.has_input(2) ? call.scalar_input(b, 2) : b.integer(DType::I64, 0)});
  const Value found = true_positions(b, call.known, kept);
  Values rows = coordinates(b, found, scores.shape());
  rows[2] = b.reshape(b.gather(flattened(b, order), 0, {found}), rows[2].shape());
  return b.transpose(b.concat(rows, 0), {1, 0});
}

/// Stable.
Value sorting_order(Builder& b, Value keys) { return top_k(b, keys, 0, keys.dim(0), false); }

/// Sorts the rows of a matrix as words are sorted: stably by each column, from the last to the first.
Value row_order(Builder& b, Draft& draft, Value rows) {
  if (rows.dim(1) == 1) return sorting_order(b, flattened(b, rows));
  const auto fill = [&](Builder& inner, Draft& into, Value number, const Values& order) {
    const Value keys = inner.gather(into.use(rows), 0, {order[0], inner.sub(-1.0, number)});
    return Trip{{inner.gather(order[0], 0, {sorting_order(inner, keys)})}};
  };
  return repeat(b, draft, rows.dim(1), {positions(b, rows.dim(0))}, fill)[0];
}

/// NaNs count as equal, as they do in NumPy.
Value differ(Builder& b, Value x, Value y) {
  Value same = b.apply(Fn::Equal, x, y);
  if (is_float(x.dtype()))
    same = b.apply(Fn::Or, same, b.apply(Fn::And, b.apply(Fn::IsNan, x), b.apply(Fn::IsNan, y)));
  return b.apply(Fn::Not, same);
}

Results unique(Builder& b, const Call& call) {
  const Value x = call.has("axis") ? call.input(0, 1) : flattened(b, call.input(0));
  const int64_t axis = call.axis(x.rank(), 0);
  const Dim count = x.dim(axis);
  const Dim outer = product(sizes_of(x, 0, axis)), inner = product(sizes_of(x, axis + 1, x.rank()));
  const Value rows =
      b.reshape(b.transpose(b.reshape(x, {outer, count, inner}), {1, 0, 2}), {count, outer * inner});
  const auto pick = [&](Value from, Value indices) { return b.gather(from, 0, {indices}); };

  const Value order = row_order(b, call.draft, rows), place = positions(b, count);
  const Value previous = pick(order, b.apply(Fn::Relu, b.sub(place, 1.0)));
  const Value changes = b.reduce(ReduceKind::Max, differ(b, pick(rows, order), pick(rows, previous)), {1});
  const Value is_first = b.apply(Fn::Or, flattened(b, changes), b.apply(Fn::Equal, place, 0.0));
  const Value starts = true_positions(b, call.known, is_first);
  const Value ends = b.slice(b.concat({starts, list_value(b, {count}, {1})}, 0), 0, 1, starts.dim(0));

  Value firsts = pick(order, starts), counts = b.sub(ends, starts);
  Value inverse = pick(b.sub(b.make(Scan{0}, {b.cast(is_first, DType::I64)}), 1.0), sorting_order(b, order));
  if (!call.flag("sorted", true)) {
    const Value by_appearance = sorting_order(b, firsts);
    firsts = pick(firsts, by_appearance);
    counts = pick(counts, by_appearance);
    inverse = pick(sorting_order(b, by_appearance), inverse);
  }
  return {b.gather(x, axis, {firsts}), firsts, inverse, counts};
}

}  // namespace

Importers selection_importers() {
  return {
      {"Compress", compress},
      {"NonMaxSuppression", non_max_suppression},
      {"NonZero", non_zero},
      {"Unique", unique},
  };
}

}  // namespace ferrule::onnx
