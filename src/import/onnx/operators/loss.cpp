// Losses over the classes of axis 1.
#include "import/onnx/operators/common.hpp"
#include "ops/top_k.hpp"

namespace ferrule::onnx {
namespace {

/// Of the type of the first input, from log-probabilities of a wide type.
Value loss(Builder& b, const Call& call, Value log_probabilities) {
  const int rank = log_probabilities.rank();
  const Dims shape = joined({log_probabilities.dim(0), 1}, sizes_of(log_probabilities, 2, rank));
  const Value labels = b.reshape(index_input(b, call, 1, rank - 1, rank - 1), shape);
  const auto unless_ignored = [&](Value x) {
    if (!call.has("ignore_index")) return x;
    const Value ignored = b.apply(Fn::Equal, labels, b.integer(DType::I64, call.integer("ignore_index")));
    return b.where(ignored, b.scalar(x.dtype(), 0), x);
  };
  const Value classes = unless_ignored(labels);
  const Value weights = call.has_input(2) ? b.gather(widen(b, call.input(2, 1, 1)), 0, {classes})
                                          : b.full({log_probabilities.dtype(), shape}, 1);
  const Value losses = b.apply(Fn::Neg, b.mul(take_along(b, log_probabilities, 1, classes), weights));
  const auto total = [&](Value x) {
    return b.reshape(b.reduce(ReduceKind::Sum, unless_ignored(x), axis_range(0, rank)), {});
  };
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  Value y = reduction == "none" ? remove_axes(b, unless_ignored(losses), {1}) : total(losses);
  if (reduction == "mean") y = b.div(y, total(weights));
  return b.cast(y, call.input(0).dtype());
}

Results negative_log_likelihood(Builder& b, const Call& call) {
  return loss(b, call, widen(b, call.input(0, 2)));
}

Results cross_entropy(Builder& b, const Call& call) {
  const Value log_probabilities = b.make(Softmax{1, true}, {widen(b, call.input(0, 2))});
  return {loss(b, call, log_probabilities), b.cast(log_probabilities, call.input(0).dtype())};
}

}  // namespace

Importers loss_importers() {
  return {
      {"NegativeLogLikelihoodLoss", negative_log_likelihood},
      {"SoftmaxCrossEntropyLoss", cross_entropy},
  };
}

}  // namespace ferrule::onnx
