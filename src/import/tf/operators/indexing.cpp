// Operators that pick elements by their position.
#include "import/tf/operators/table.hpp"

namespace ferrule::tf {
namespace {

using onnx::joined;
using onnx::sizes_of;

Results gather(Builder& b, const Call& call) {
  const Value data = call.input(0, 1), indices = call.input(1);
  const int64_t axis = call.has_input(2) ? axis_input(call, 2, data.rank()) : 0;
  const int64_t stated = call.integer("batch_dims", 0), batch = stated < 0 ? stated + indices.rank() : stated;
  if (batch < 0 || batch > std::min<int64_t>(axis, indices.rank())) {
    fail("batch_dims {} does not fit axis {} and indices {}", stated, axis, to_string(indices.shape()));
  }
  if (batch == 0) return b.gather(data, axis, {indices});
  // Every axis up to the gathered one is indexed: those before it by their own position.
  const Dims picks = sizes_of(indices, batch, indices.rank()), shape = joined(sizes_of(data, 0, axis), picks);
  const Dims spread = joined(joined(sizes_of(indices, 0, batch), Dims(axis - batch, 1)), picks);
  Values coordinates;
  for (int64_t i = 0; i < axis; ++i) coordinates.push_back(b.iota(shape, i));
  coordinates.push_back(b.reshape(b.cast(indices, DType::I64), spread));
  return b.gather(data, 0, coordinates);
}

/// Unlike in ONNX, a negative index is hot nowhere.
Results one_hot(Builder& b, const Call& call) {
  const Value indices = b.cast(call.input(0), DType::I64);
  const int64_t axis = call.axis(indices.rank() + 1, -1);
  Dims shape = indices.shape();
  shape.insert(shape.begin() + axis, 1);
  const Value hot = b.reshape(indices, shape);
  shape[axis] = call.known_dim(1);
  const Value is_hot = b.apply(Fn::Equal, hot, b.iota(shape, axis));
  const Value on = call.scalar_input(b, 2);
  return b.where(is_hot, on, call.scalar_input(b, 3));
}

Results top_k(Builder& b, const Call& call) {
  const Results top = as_onnx(b, call, "TopK", {call.input(0, 1), call.input(1)}, {}, 2);
  return {top[0], b.cast(top[1], type_attribute(call, "index_type", DType::I32))};
}

}  // namespace

Importers indexing_importers() {
  return {
      {"Gather", gather}, {"GatherNd", same_as("GatherND")}, {"GatherV2", gather}, {"OneHot", one_hot},
      {"TopKV2", top_k},
  };
}

}  // namespace ferrule::tf
