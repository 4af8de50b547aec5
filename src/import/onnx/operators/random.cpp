// Random draws. Each is a formula of uniform numbers.
#include "ops/random.hpp"

#include <cmath>
#include <numbers>

#include "base/hash.hpp"
#include "import/onnx/operators/common.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {
namespace {

int64_t seed_of(const Builder& b, const Call& call) {
  // Nodes without a seed must differ from each other, also where a function is called twice.
  if (!call.has("seed"))
    return static_cast<uint32_t>(hash64(format("{} {}", b.node_name(), b.graph().node_limit())));
  // Dropout's is an integer, and the others' a float.
  if (call.attribute("seed").reals.empty()) return call.integer("seed");
  const double seed = call.real("seed", 0);
  if (!std::isfinite(seed)) fail("the seed is {} but must be finite", seed);
  return static_cast<int64_t>(std::fmod(seed, 0x1p32));
}

/// f64 in [0, 1).
Value draw(Builder& b, const Call& call, const Dims& shape) {
  return b.reshape(b.make(Random{product(shape), seed_of(b, call)}), shape);
}

DType drawn_type(const Call& call, DType absent) {
  return call.has("dtype") ? element_type(call.integer("dtype")) : absent;
}

Value uniform(Builder& b, const Call& call, const Dims& shape) {
  const double low = call.real("low", 0);
  return b.add(b.mul(draw(b, call, shape), call.real("high", 1) - low), low);
}

/// Box and Muller's transform.
Value normal(Builder& b, const Call& call, const Dims& shape) {
  const Values pair = components(b, draw(b, call, joined(shape, {2})));
  const Value radius = b.apply(Fn::Sqrt, b.mul(b.apply(Fn::Log, b.sub(1.0, pair[0])), -2.0));
  const Value standard = b.mul(radius, b.apply(Fn::Cos, b.mul(pair[1], 2 * std::numbers::pi)));
  return b.add(b.mul(standard, call.real("scale", 1)), call.real("mean", 0));
}

using Distribution = Value (*)(Builder& b, const Call& call, const Dims& shape);

template <Distribution D>
Results of_shape(Builder& b, const Call& call) {
  const Dims shape = to_dims(call.attribute("shape").integers);
  check_rank(shape.size());
  expect_sizes(b, "the shape", shape);
  return b.cast(D(b, call, shape), drawn_type(call, DType::F32));
}

template <Distribution D>
Results like_input(Builder& b, const Call& call) {
  return b.cast(D(b, call, call.input(0).shape()), drawn_type(call, call.input(0).dtype()));
}

Value bernoulli(Builder& b, const Call& call, const Dims& shape) {
  return b.apply(Fn::Less, draw(b, call, shape), b.cast(call.input(0), DType::F64));
}

/// The class is the number of running sums that a draw has passed.
Results multinomial(Builder& b, const Call& call) {
  const Value logits = b.cast(call.input(0, 2, 2), DType::F64);
  const Dim batch = logits.dim(0), classes = logits.dim(1);
  const Dim samples = expect_positive("sample_size", call.integer("sample_size", 1));
  const Value sums = b.reshape(b.make(Scan{1}, {b.make(Softmax{1}, {logits})}), {batch, 1, classes});
  const Value drawn = b.mul(draw(b, call, {batch, samples, 1}), b.slice(sums, 2, classes - 1, 1));
  const Value passed = b.cast(b.apply(Fn::LessEqual, b.slice(sums, 2, 0, classes - 1), drawn), DType::I64);
  return b.cast(remove_axes(b, b.reduce(ReduceKind::Sum, passed, {2}), {2}), drawn_type(call, DType::I32));
}

Results dropout(Builder& b, const Call& call) {
  const Value x = call.input(0);
  if (!call.has_input(2) || (call.input(2).producer<Constant>() && call.known_dim(2) == 0))
    return {x, b.full({call.opset < 10 ? x.dtype() : DType::Bool, x.shape()}, 1)};
  const Value stated =
      call.has_input(1) ? b.cast(call.scalar_input(b, 1), DType::F64) : b.scalar(DType::F64, 0.5);
  const Value ratio = b.where(call.scalar_input(b, 2), stated, b.scalar(DType::F64, 0));
  const Value kept = b.apply(Fn::LessEqual, ratio, draw(b, call, x.shape()));
  const Value grown = b.div(widen(b, x), b.cast(b.sub(1.0, ratio), widened(x.dtype())));
  return {b.where(kept, b.cast(grown, x.dtype()), b.scalar(x.dtype(), 0)), kept};
}

}  // namespace

Importers random_importers() {
  return {
      {"Bernoulli", like_input<bernoulli>},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", of_shape<normal>},
      {"RandomNormalLike", like_input<normal>},
      {"RandomUniform", of_shape<uniform>},
      {"RandomUniformLike", like_input<uniform>},
  };
}

}  // namespace ferrule::onnx
