// The norms. Scale and bias are plain arithmetic, which the passes fold or fuse.
#include "import/onnx/operators/common.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {
namespace {

double epsilon(const Call& call) { return call.real("epsilon", 1e-5F); }

struct Moments {
  Value mean, variance;
};

Moments moments(Builder& b, Value x, const Ints& axes) {
  const Value mean = b.reduce(ReduceKind::Mean, x, axes);
  const Value deviation = b.sub(x, mean);
  return {mean, b.reduce(ReduceKind::Mean, b.mul(deviation, deviation), axes)};
}

/// `x * scale + bias`, whose first axes run along the channels.
Value by_channel(Builder& b, Value x, Value scale, Value bias) {
  const auto fitted = [&](Value vector) {
    return b.broadcast(aligned_to(b, b.cast(vector, x.dtype()), 1, x.rank()), x.shape());
  };
  const Value product = b.mul(x, fitted(scale));
  return b.add(product, fitted(bias));
}

Results batch_norm(Builder& b, const Call& call) {
  const Value x = call.input(0, 2);
  const auto parameter = [&](size_t i) { return b.cast(call.input(i), widened(x.dtype())); };
  Moments used{parameter(3), parameter(4)};
  Values running;
  if (call.flag("training_mode")) {
    Ints axes = axis_range(0, x.rank());
    std::erase(axes, 1);
    const auto [mean, variance] = moments(b, widen(b, x), axes);
    used = {remove_axes(b, mean, axes), remove_axes(b, variance, axes)};
    const double momentum = call.real("momentum", 0.9F);
    const auto updated = [&](size_t i, Value current) {
      const Value kept = b.mul(parameter(i), momentum);
      return b.cast(b.add(kept, b.mul(current, 1 - momentum)), call.input(i).dtype());
    };
    running = {updated(3, used.mean), updated(4, used.variance)};
  }
  const Value scale = b.div(parameter(1), b.apply(Fn::Sqrt, b.add(used.variance, epsilon(call))));
  running.insert(running.begin(), by_channel(b, x, scale, b.sub(parameter(2), b.mul(used.mean, scale))));
  return running;
}

Results instance_norm(Builder& b, const Call& call) {
  const Value x = call.input(0, 3);
  const Value normal = b.make(Normalize{axis_range(2, x.rank()), epsilon(call)}, {x});
  return by_channel(b, normal, call.input(1, 1, 1), call.input(2, 1, 1));
}

Results group_norm(Builder& b, const Call& call) {
  const Value x = call.input(0, 2);
  const int64_t groups = expect_positive("num_groups", call.integer("num_groups"));
  const Dim members = exact_quotient(b, "the channels", x.dim(1), groups);
  const Value grouped = b.reshape(x, joined({x.dim(0), groups, members}, sizes_of(x, 2, x.rank())));
  const Value normal = b.make(Normalize{axis_range(2, grouped.rank()), epsilon(call)}, {grouped});
  // Opset 18 has a scale and a bias for each group, not for each channel.
  const auto parameter = [&](size_t i) {
    return repeat_axis(b, call.input(i, 1, 1), 0, 1, call.opset < 21 ? members : 1);
  };
  return by_channel(b, b.reshape(normal, x.shape()), parameter(1), parameter(2));
}

Results layer_norm(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const Ints axes = axis_range(call.axis(x.rank(), -1), x.rank());
  Value y = b.mul(b.make(Normalize{axes, epsilon(call)}, {x}), call.input(1));
  if (call.has_input(2)) y = b.add(y, call.input(2));
  if (!call.wants_output(1) && !call.wants_output(2)) return y;
  const DType stash = element_type(call.integer("stash_type", 1));
  const auto [mean, variance] = moments(b, widen(b, x), axes);
  return {y, b.cast(mean, stash), b.cast(b.apply(Fn::Rsqrt, b.add(variance, epsilon(call))), stash)};
}

Results rms_norm(Builder& b, const Call& call) {
  const Value x = call.input(0), scale = call.input(1);
  const Ints axes = axis_range(call.axis(x.rank(), -1), x.rank());
  return b.mul(b.cast(b.make(Normalize{axes, epsilon(call), false}, {x}), scale.dtype()), scale);
}

Value lp_normalize(Builder& b, Value x, const Call& call) {
  const Ints axes = {call.axis(x.rank(), -1)};
  const Value norm =
      lp_norm(b, x, call.integer("p", 2), [&](Value y) { return b.reduce(ReduceKind::Sum, y, axes); });
  return b.where(b.apply(Fn::Equal, norm, 0.0), b.scalar(x.dtype(), 0), b.div(x, norm));
}

Value mean_variance_norm(Builder& b, Value x, const Call& call) {
  const Ints axes = checked_axes(call.integers("axes", {0, 2, 3}), x.rank());
  const auto [mean, variance] = moments(b, x, axes.empty() ? axis_range(0, x.rank()) : axes);
  const Value deviation = b.add(b.apply(Fn::Sqrt, variance), call.real("epsilon", 1e-9F));
  return b.div(b.sub(x, mean), deviation);
}

Value local_response_norm(Builder& b, Value x, const Call& call) {
  call.input(0, 2);
  const int64_t size = expect_positive("size", call.integer("size"));
  // The window slides along the channels, so they play the spatial axis.
  const Value squares = b.reshape(b.mul(x, x), {x.dim(0), x.dim(1), product(sizes_of(x, 2, x.rank()))});
  const Window window{{1}, {1}, {(size - 1) / 2}, {size / 2}};
  const Value mean = b.reshape(b.make(WindowReduce{ReduceKind::Mean, {size}, window}, {squares}), x.shape());
  const Value base = b.add(b.mul(mean, call.real("alpha", 1e-4F)), call.real("bias", 1));
  return b.div(x, b.apply(Fn::Pow, base, call.real("beta", 0.75)));
}

}  // namespace

Importers normalization_importers() {
  return {
      {"BatchNormalization", batch_norm},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization", instance_norm},
      {"LRN", in_wide_type<local_response_norm>},
      {"LayerNormalization", layer_norm},
      {"LpNormalization", in_wide_type<lp_normalize>},
      {"MeanVarianceNormalization", in_wide_type<mean_variance_norm>},
      {"RMSNormalization", rms_norm},
  };
}

}  // namespace ferrule::onnx
