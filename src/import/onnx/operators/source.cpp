// Operators that read no elements at run time: constants, shapes and ranges.
#include <algorithm>
#include <cmath>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/sparse_tensor.hpp"

namespace ferrule::onnx {
namespace {

Results constant(Builder& b, const Call& call) {
  if (call.has("value")) return call.tensors.constant(b, call.attribute("value").tensor);
  if (call.has("sparse_value"))
    return b.constant(read_sparse(call.tensors, call.attribute("sparse_value").tensor));
  if (call.has("value_int")) return b.integer(DType::I64, call.integer("value_int"));
  if (call.has("value_float")) return b.scalar(DType::F32, call.real("value_float", 0));
  if (call.has("value_ints")) {
    const Ints& values = call.attribute("value_ints").integers;
    return b.constant(Tensor::from_integers(DType::I64, {std::ssize(values)}, values));
  }
  if (!call.has("value_floats")) fail("only constants of numbers are supported");
  const std::vector<double>& values = call.attribute("value_floats").reals;
  return b.constant(Tensor::from_reals(DType::F32, {std::ssize(values)}, values));
}

Results constant_of_shape(Builder& b, const Call& call) {
  const Dims shape = call.known_sizes(0);
  expect_sizes(b, "the shape", shape);
  if (!call.has("value")) return b.full({DType::F32, shape}, 0);
  const Blob value = call.tensors.read(call.attribute("value").tensor);
  expect_count("the value", value.size(), 1);
  return b.broadcast(b.constant(value.load().reshaped({})), shape);
}

Results shape(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const auto bound = [&](std::string_view name, int64_t absent) {
    const int64_t axis = call.integer(name, absent);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const Dims sizes = sizes_of(x, bound("start", 0), bound("end", x.rank()));
  return list_value(b, sizes, {std::ssize(sizes)});
}

Results size(Builder& b, const Call& call) { return list_value(b, {call.input(0).type().size()}, {}); }

Dim range_length(Builder& b, const Call& call) {
  const auto is_whole = [&](Value x) { return call.known.dims(x).has_value(); };
  if (!is_float(call.input(0).dtype()) || std::ranges::all_of(call.all_inputs(), is_whole)) {
    const Dim distance = call.known_dim(1) - call.known_dim(0), delta = call.known_dim(2);
    if (delta == 0) fail("delta must not be 0");
    return max(known_lt(delta, 0) ? ceil_div(-distance, -delta) : ceil_div(distance, delta), 0);
  }
  if (!std::ranges::all_of(call.all_inputs(), [&](Value x) { return call.known.tensor(x).has_value(); })) {
    const auto real = [&](size_t i) { return b.cast(call.scalar_input(b, i), DType::F64); };
    const Value steps = b.apply(Fn::Ceil, b.div(b.sub(real(1), real(0)), real(2)));
    return call.known.read_sizes(b, b.cast(b.apply(Fn::Relu, steps), DType::I64))[0];
  }
  const double length = std::ceil((call.known_reals(1)[0] - call.known_reals(0)[0]) / call.known_reals(2)[0]);
  if (!std::isfinite(length) || length > 0x1p60) fail("the range has no end");
  return static_cast<int64_t>(std::max(length, 0.0));
}

Results range(Builder& b, const Call& call) {
  const Value start = call.scalar_input(b, 0), delta = call.scalar_input(b, 2);
  call.scalar_input(b, 1);
  Value x = b.cast(positions(b, range_length(b, call)), widened(start.dtype()));
  if (call.known.dims(delta) != Dims{1}) x = b.mul(x, widen(b, delta));
  if (call.known.dims(start) != Dims{0}) x = b.add(x, widen(b, start));
  return b.cast(x, start.dtype());
}

Results eye_like(Builder& b, const Call& call) {
  const Value x = call.input(0, 2, 2);
  const Value diagonal = b.sub(b.iota(x.shape(), 1), b.iota(x.shape(), 0));
  const Value eye = b.apply(Fn::Equal, diagonal, b.integer(DType::I64, call.integer("k", 0)));
  return b.cast(eye, call.has("dtype") ? element_type(call.integer("dtype")) : x.dtype());
}

}  // namespace

Importers source_importers() {
  return {
      {"Constant", constant}, {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},  {"Range", range},
      {"Shape", shape},       {"Size", size},
  };
}

}  // namespace ferrule::onnx
