#include "ops/scatter.hpp"

#include <array>
#include <cstring>

#include "ops/infer.hpp"
#include "ops/loops/loops.hpp"
#include "ops/loops/scalar_math.hpp"

namespace ferrule {
namespace {

/// Calls `apply(to, from, count)` for each run of updates that lands in the output, in order.
void for_each_update(const Scatter& op, const Operands& at, auto apply) {
  const std::span positions(at.inputs[1].data<const int64_t>(), at.inputs[1].size());
  const int64_t extent = at.output.shape()[op.axis];
  const int64_t run = size_of_axes(at.output, op.axis + 1, at.output.rank());
  for (int64_t plane = 0, from = 0; plane < at.output.size(); plane += extent * run) {
    for (const int64_t position : positions) {
      if (position >= 0 && position < extent) apply(plane + position * run, from, run);
      from += run;
    }
  }
}

template <class T>
void combine(const Scatter& op, const Operands& at, std::vector<T> totals, const std::vector<T>& updates) {
  const Fn fn = combiner_of(op.combination);
  for_each_update(op, at, [&](int64_t to, int64_t from, int64_t count) {
    apply_to_each(fn, at.output.dtype(), std::span(totals).subspan(to, count), updates.data() + from);
  });
  at.output.write(0, totals);
}

/// `shape` with `count` axes from `axis` on replaced by `middle`.
Dims spliced(Dims shape, int64_t axis, int64_t count, const Dims& middle) {
  shape.insert(shape.erase(shape.begin() + axis, shape.begin() + axis + count), middle.begin(), middle.end());
  return shape;
}

}  // namespace

std::span<const std::string_view> scatter_kind_names() {
  static constexpr auto names = std::to_array<std::string_view>({"replace", "sum", "prod", "max", "min"});
  return names;
}

Fn combiner_of(ScatterKind kind) {
  switch (kind) {
    case ScatterKind::Sum: return Fn::Add;
    case ScatterKind::Prod: return Fn::Mul;
    case ScatterKind::Max: return Fn::Max;
    case ScatterKind::Min: return Fn::Min;
    default: FERRULE_UNREACHABLE();
  }
}

Type infer(const Scatter& op, const Types& inputs) {
  const Type &data = inputs[0], &positions = inputs[1], &updates = inputs[2];
  check_axis(op.axis, data.rank());
  if (positions.dtype != DType::I64 || positions.rank() != 1) {
    fail("the positions must be a list of i64, but are {}", to_string(positions));
  }
  const Type expected{data.dtype, spliced(data.shape, op.axis, 1, positions.shape)};
  if (updates != expected) fail("the updates are {} but must be {}", to_string(updates), to_string(expected));
  if (op.combination != ScatterKind::Replace && !accepts(combiner_of(op.combination), data.dtype)) {
    fail("{} is not defined for {}", name_of(combiner_of(op.combination)), name_of(data.dtype));
  }
  return data;
}

void run_loops(const Scatter& op, const Operands& at) {
  const Tensor &data = at.inputs[0], &updates = at.inputs[2];
  if (op.combination == ScatterKind::Replace) {
    const int64_t width = byte_size(data.dtype());
    std::memcpy(at.output.data(), data.data(), data.bytes());
    for_each_update(op, at, [&](int64_t to, int64_t from, int64_t count) {
      std::memcpy(at.output.data() + to * width, updates.data() + from * width, count * width);
    });
  } else if (is_float(data.dtype())) {
    combine(op, at, data.to_reals(), updates.to_reals());
  } else {
    combine(op, at, data.to_integers(), updates.to_integers());
  }
}

// A fused gather from an iota touches no memory: only its check is left.
Value checked_positions(Builder& b, Value indices, Dim extent) {
  return b.gather(b.make(Iota{extent}), 0, {indices});
}

Value scatter(Builder& b, ScatterKind kind, Value data, int64_t axis, const Values& indices, Value updates) {
  const int64_t count = std::ssize(indices);
  if (count == 0 || axis < 0 || axis + count > data.rank()) {
    fail("{} indices from axis {} on do not fit {}", count, axis, to_string(data.shape()));
  }
  Value positions;
  Dim extent = 1;
  for (int64_t i = 0; i < count; ++i) {
    const Dim size = data.dim(axis + i);
    const Value position = checked_positions(b, indices[i], size);
    positions = i == 0 ? position : b.add(b.mul(positions, b.dim_value(size)), position);
    extent *= size;
  }
  const auto indexed_as = [&](const Dims& sizes) { return spliced(data.shape(), axis, count, sizes); };
  const Dims list = {positions.type().size()};
  const Values operands = {b.reshape(data, indexed_as({extent})), b.reshape(positions, list),
                           b.reshape(b.broadcast(updates, indexed_as(positions.shape())), indexed_as(list))};
  return b.reshape(b.make(Scatter{kind, axis}, operands), data.shape());
}

}  // namespace ferrule
