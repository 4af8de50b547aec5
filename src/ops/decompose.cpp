#include "ops/decompose.hpp"

#include <algorithm>
#include <limits>

namespace ferrule {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Value widen(Builder& b, Value x) { return b.cast(x, widened(x.dtype())); }

/// Puts `stride - 1` zeros after each element of each spatial axis.
Value insert_zeros(Builder& b, Value x, const Ints& strides) {
  if (std::ranges::all_of(strides, [](int64_t stride) { return stride == 1; })) return x;
  Dims split{x.dim(0)}, zeros{0}, spread = x.shape();
  for (int i = 0; i < std::ssize(strides); ++i) {
    split.insert(split.end(), {x.dim(i + 1), 1});
    zeros.insert(zeros.end(), {0, strides[i] - 1});
    spread[i + 1] *= strides[i];
  }
  split.push_back(x.dim(-1));
  zeros.emplace_back(0);
  return b.reshape(b.pad(b.reshape(x, split), Dims(split.size()), zeros, b.scalar(x.dtype(), 0)), spread);
}

/// w[C, spatial..., K / groups] as [K, spatial..., C / groups], with each spatial axis reversed.
Value adjoint_weights(Builder& b, Value w, int64_t groups) {
  for (int axis = 1; axis + 1 < w.rank(); ++axis) w = b.slice(w, axis, w.dim(axis) - 1, w.dim(axis), -1);
  Dims grouped = w.shape(), swapped = w.shape();
  grouped.front() = swapped.back() = floor_div(w.dim(0), groups);
  grouped.insert(grouped.begin(), groups);
  swapped.front() = w.dim(-1) * groups;
  Ints perm = identity_permutation(w.rank() + 1);
  std::swap(perm[1], perm.back());
  return b.reshape(b.transpose(b.reshape(w, grouped), perm), swapped);
}

Value mask_later_keys(Builder& b, Value scores) {
  const Dims plane{scores.dim(2), scores.dim(3)};
  const Value last_seen = b.add(b.iota(plane, 0), b.dim_value(plane[1] - plane[0]));
  const Value seen = b.apply(Fn::LessEqual, b.iota(plane, 1), last_seen);
  return b.where(seen, scores, b.scalar(scores.dtype(), -infinity));
}

/// a[B, H, M, K] x shared[B, Hkv, K, N]. The heads that share an operand become rows, so it is not repeated.
Value multiply_by_head(Builder& b, Value a, Value shared) {
  const Dim sharers = a.dim(1) == shared.dim(1) ? Dim(1) : floor_div(a.dim(1), shared.dim(1));
  const Value rows = b.reshape(a, {a.dim(0), shared.dim(1), sharers * a.dim(2), a.dim(3)});
  return b.reshape(b.matmul(rows, shared), {a.dim(0), a.dim(1), a.dim(2), shared.dim(3)});
}

}  // namespace

Value decompose(const Softmax& op, Builder& b, const Values& inputs) {
  const Value x = widen(b, inputs[0]);
  const Value shifted = b.sub(x, b.reduce(ReduceKind::Max, x, {op.axis}));
  const Value weights = b.apply(Fn::Exp, shifted);
  const auto sum = [&](Value terms) { return b.reduce(ReduceKind::Sum, terms, {op.axis}); };
  if (!op.logarithm) return b.cast(b.div(weights, sum(weights)), inputs[0].dtype());
  // A peak weighs 1, beside which small weights would be lost. So the peaks are summed apart.
  const Value peaks = b.cast(b.apply(Fn::Equal, shifted, 0.0), x.dtype());
  const Value excess = b.add(sum(b.sub(weights, peaks)), b.sub(sum(peaks), 1.0));
  return b.cast(b.sub(shifted, b.apply(Fn::Log1p, excess)), inputs[0].dtype());
}

Value decompose(const Normalize& op, Builder& b, const Values& inputs) {
  Value x = widen(b, inputs[0]);
  if (op.centered) x = b.sub(x, b.reduce(ReduceKind::Mean, x, op.axes));
  const Value variance = b.reduce(ReduceKind::Mean, b.mul(x, x), op.axes);
  return b.cast(b.mul(x, b.apply(Fn::Rsqrt, b.add(variance, op.epsilon))), inputs[0].dtype());
}

Value decompose(const ArgReduce& op, Builder& b, const Values& inputs) {
  const Value x = inputs[0];
  Value matches = b.apply(Fn::Equal, x, b.reduce(op.reduction, x, {op.axis}));
  // A row with a NaN has it as its extreme, which equals nothing.
  if (is_float(x.dtype())) matches = b.apply(Fn::Or, matches, b.apply(Fn::IsNan, x));
  const Value loser = b.dim_value(op.last ? Dim(-1) : x.dim(op.axis));
  const Value candidates = b.where(matches, b.iota(x.shape(), op.axis), loser);
  return b.reduce(op.last ? ReduceKind::Max : ReduceKind::Min, candidates, {op.axis});
}

Value decompose(const ConvTranspose& op, Builder& b, const Values& inputs) {
  const Value x = inputs[0], w = inputs[1];
  const int rank = op.window.rank();
  Window window{Ints(rank, 1), op.window.dilations, Dims(rank), Dims(rank)};
  Dims before(x.rank()), after(x.rank());
  for (int i = 0; i < rank; ++i) {
    const Dim reach = (w.dim(i + 1) - 1) * window.dilations[i];
    const Dim front = reach - op.window.pad_before[i];
    // The last element is already followed by inserted zeros.
    const Dim back = reach - op.window.pad_after[i] - (op.window.strides[i] - 1);
    // A convolution pads but cannot crop.
    const bool crops = !known_le(0, front) || !known_le(0, back);
    (crops ? before[i + 1] : window.pad_before[i]) = front;
    (crops ? after[i + 1] : window.pad_after[i]) = back;
  }
  Value spread = insert_zeros(b, x, op.window.strides);
  if (before != Dims(x.rank()) || after != before)
    spread = b.pad(spread, before, after, b.scalar(x.dtype(), 0));
  return b.cast(b.make(Conv{window, op.groups}, {spread, adjoint_weights(b, w, op.groups)}), w.dtype());
}

Value decompose(const Attention& op, Builder& b, const Values& inputs) {
  const Value q = inputs[0], k = inputs[1], v = inputs[2];
  Value scores = multiply_by_head(b, widen(b, q), b.transpose(widen(b, k), {0, 1, 3, 2}));
  if (op.scale != 1) scores = b.mul(scores, op.scale);
  if (inputs.size() == 4) scores = b.add(scores, b.cast(inputs[3], scores.dtype()));
  if (op.causal) scores = mask_later_keys(b, scores);
  Value weights = b.make(Softmax{.axis = 3}, {scores});
  if (op.zero_masked_rows) {
    const Value masked = b.apply(Fn::Equal, b.reduce(ReduceKind::Max, scores, {3}), -infinity);
    weights = b.where(masked, b.scalar(weights.dtype(), 0), weights);
  }
  return b.transpose(multiply_by_head(b, b.cast(weights, v.dtype()), v), {0, 2, 1, 3});
}

}  // namespace ferrule
