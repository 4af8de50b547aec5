// Operators that put elements at given positions.
#include "ops/scatter.hpp"

#include "import/onnx/operators/common.hpp"
#include "ops/top_k.hpp"
#include "sym/undecided.hpp"

namespace ferrule::onnx {
namespace {

/// Each term is divided by its count first, so that no sum overflows. An integer mean rounds down.
Value scatter_mean(Builder& b, Value data, const Values& indices, Value updates) {
  const DType dtype = data.dtype();
  if (dtype == DType::Bool) fail("bools have no mean");
  const DType wide = is_float(dtype) ? DType::F64 : is_signed_integer(dtype) ? DType::I64 : DType::U64;
  const auto summed = [&](Value own, Value added) {
    return scatter(b, ScatterKind::Sum, own, 0, indices, added);
  };
  const Value counts = summed(b.full({wide, data.shape()}, 1), b.scalar(wide, 1));
  const auto sum_of = [&](Fn part) {
    const Value own = b.apply(part, b.cast(data, wide), counts);
    return summed(own, b.apply(part, b.cast(updates, wide), b.gather(counts, 0, indices)));
  };
  const Value quotients = sum_of(Fn::Div);
  if (is_float(dtype)) return b.cast(quotients, dtype);
  const Value rest = sum_of(Fn::Fmod);
  return b.cast(b.add(quotients, b.div(b.sub(rest, b.apply(Fn::Mod, rest, counts)), counts)), dtype);
}

/// `indices` index the leading axes of `data`.
Value scattered(Builder& b, const Call& call, Value data, const Values& indices) {
  const Value updates = call.input(2);
  const Dims expected = joined(indices[0].shape(), sizes_of(data, std::ssize(indices), data.rank()));
  expect_shape(b, "the updates", updates, expected);
  const std::string_view name = call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "mean") return scatter_mean(b, data, indices, updates);
  const bool is_bool = data.dtype() == DType::Bool;
  ScatterKind kind = ScatterKind::Replace;
  if (name == "add") kind = is_bool ? ScatterKind::Max : ScatterKind::Sum;
  if (name == "mul") kind = is_bool ? ScatterKind::Min : ScatterKind::Prod;
  if (name == "max") kind = ScatterKind::Max;
  if (name == "min") kind = ScatterKind::Min;
  return scatter(b, kind, data, 0, indices, updates);
}

Results scatter_elements(Builder& b, const Call& call) {
  const Value data = call.input(0, 1), indices = index_input(b, call, 1, data.rank(), data.rank());
  return scattered(b, call, data, coordinates_along(b, call.axis(data.rank(), 0), indices));
}

Results scatter_nd(Builder& b, const Call& call) {
  const Value data = call.input(0, 1), tuples = index_input(b, call, 1, 1, max_rank);
  if (fixed_size(tuples.dim(-1), "the last axis of the indices") > data.rank()) {
    fail("indices {} do not fit data {}", to_string(tuples.shape()), to_string(data.shape()));
  }
  if (tuples.dim(-1) != 0) return scattered(b, call, data, components(b, tuples));
  // An empty tuple addresses the whole tensor.
  const Value zeros = b.full({DType::I64, sizes_of(tuples, 0, tuples.rank() - 1)}, 0);
  return b.reshape(scattered(b, call, b.reshape(data, joined({1}, data.shape())), {zeros}), data.shape());
}

Results tensor_scatter(Builder& b, const Call& call) {
  const Value cache = call.input(0, 2), update = call.input(1, cache.rank(), cache.rank());
  const int64_t axis = call.axis(cache.rank(), -2);
  if (axis == 0) fail("axis 0 is the batch, not the sequence");
  const Dims rows = joined(sizes_of(cache, 0, axis), {update.dim(axis)});
  expect_shape(b, "the update", update, joined(rows, sizes_of(cache, axis + 1, cache.rank())));
  Value position = b.iota(rows, axis);
  if (call.has_input(2))
    position = b.add(position, aligned_to(b, index_input(b, call, 2, 1, 1), 0, position.rank()));
  if (call.choice("mode", {"linear", "circular"}) == "circular")
    position = b.apply(Fn::Mod, position, b.dim_value(cache.dim(axis)));
  return scatter(b, ScatterKind::Replace, cache, 0, coordinates_along(b, axis, position), update);
}

}  // namespace

Importers scatter_importers() {
  return {
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace ferrule::onnx
