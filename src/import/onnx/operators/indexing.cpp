// Operators that pick elements by their position.
#include "import/onnx/operators/common.hpp"
#include "ops/top_k.hpp"
#include "sym/undecided.hpp"

namespace ferrule::onnx {
namespace {

Results gather(Builder& b, const Call& call) {
  const Value data = call.input(0);
  return b.gather(data, call.axis(data.rank(), 0), {call.input(1)});
}

Results gather_elements(Builder& b, const Call& call) {
  const Value data = call.input(0);
  return take_along(b, data, call.axis(data.rank(), 0), index_input(b, call, 1, data.rank(), data.rank()));
}

Results gather_nd(Builder& b, const Call& call) {
  const Value data = call.input(0, 1), indices = index_input(b, call, 1, 1, max_rank);
  const int64_t batch = call.integer("batch_dims", 0), last = indices.rank() - 1;
  const int64_t depth = fixed_size(indices.dim(last), "the last axis of the indices");
  if (batch < 0 || batch > last || depth < 1 || depth > data.rank() - batch) {
    fail("indices {} with batch_dims {} do not fit data {}", to_string(indices.shape()), batch,
         to_string(data.shape()));
  }
  const Dims shape = sizes_of(indices, 0, last);
  Values coordinates;
  for (int64_t axis = 0; axis < batch; ++axis) coordinates.push_back(b.iota(shape, axis));
  for (const Value index : components(b, indices)) coordinates.push_back(index);
  return b.gather(data, 0, coordinates);
}

/// The results are sorted even where they need not be.
Results top_elements(Builder& b, const Call& call) {
  const Value x = call.input(0, 1);
  const int64_t axis = call.axis(x.rank(), -1);
  const Dim k = call.opset < 10 ? call.integer("k") : call.known_dim(1);
  const Value indices = top_k(b, x, axis, k, call.flag("largest", true));
  return {take_along(b, x, axis, indices), indices};
}

Results reverse_sequence(Builder& b, const Call& call) {
  const Value x = call.input(0, 2);
  const Ints axes = checked_axes({call.integer("time_axis", 0), call.integer("batch_axis", 1)}, 2);
  const Dims shape = sizes_of(x, 0, 2);
  const Value time = b.iota(shape, axes[0]), batch = b.iota(shape, axes[1]);
  const Value lengths = aligned_to(b, index_input(b, call, 1, 1, 1), axes[1], 2);
  const Value source = b.where(b.apply(Fn::Less, time, lengths), b.sub(b.sub(lengths, 1.0), time), time);
  return b.gather(x, 0, permuted(Values{source, batch}, axes));
}

Results one_hot(Builder& b, const Call& call) {
  const Value indices = b.cast(call.input(0), DType::I64), values = call.input(2, 1, 1);
  const Dim depth = call.known_dim(1);
  expect_sizes(b, "the depth", {depth});
  if (fixed_size(values.dim(0), "the number of values") != 2)
    fail("the values are {} but must be [off, on]", to_string(values.type()));
  const int64_t axis = call.axis(indices.rank() + 1, -1);
  Dims shape = indices.shape();
  shape.insert(shape.begin() + axis, 1);
  Value hot = b.reshape(indices, shape);
  if (call.opset >= 11)
    hot = b.where(b.apply(Fn::Less, hot, 0.0), b.add(hot, list_value(b, {depth}, {})), hot);
  shape[axis] = depth;
  const auto value = [&](int64_t i) { return b.reshape(b.slice(values, 0, i, 1), {}); };
  return b.where(b.apply(Fn::Equal, hot, b.iota(shape, axis)), value(1), value(0));
}

Results trilu(Builder& b, const Call& call) {
  const Value x = call.input(0, 2);
  const Dims matrix = {x.dim(-2), x.dim(-1)};
  const Value diagonal = b.sub(b.iota(matrix, 1), b.iota(matrix, 0));
  const Value k = call.has_input(1) ? call.scalar_input(b, 1) : b.integer(DType::I64, 0);
  const Value kept =
      call.flag("upper", true) ? b.apply(Fn::LessEqual, k, diagonal) : b.apply(Fn::LessEqual, diagonal, k);
  return b.where(kept, x, b.scalar(x.dtype(), 0));
}

}  // namespace

Importers indexing_importers() {
  return {
      {"Gather", gather},  {"GatherElements", gather_elements},   {"GatherND", gather_nd},
      {"OneHot", one_hot}, {"ReverseSequence", reverse_sequence}, {"TopK", top_elements},
      {"Trilu", trilu},
  };
}

}  // namespace ferrule::onnx
