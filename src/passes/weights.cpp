// Folds constant work around a contraction into it. Afterwards a layer is a matmul or a convolution and at
// most one add of a bias, in that order and with no reshape between; siblings can then become one layer.
#include <algorithm>
#include <cmath>

#include "passes/axes.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"
#include "passes/stored_weights.hpp"

namespace ferrule {
namespace {

/// `contraction + bias`. The bias may be null, and else is a constant of the same rank, for the last axis.
struct Layer {
  const Node* contraction = nullptr;
  Value bias;
};

/// The shape that `value` has as one number for each channel of a tensor reshaped to `shape`, or one for all.
std::optional<Dims> channel_shape(Value value, const Dims& shape) {
  if (!constant_of(unbroadcast(value))) return std::nullopt;
  auto small = reshape_before_broadcast(unbroadcast(value).shape(), value.shape(), shape);
  return small && product(*small) == small->back() ? small : std::nullopt;
}

std::optional<Layer> as_layer(Value value) {
  if (is_contraction(value.node())) return Layer{&value.node()};
  const Node* sum = applied(value, Fn::Add);
  if (!sum || !is_contraction(sum->input(0).node()) || !sum->input(0).has_one_user()) return std::nullopt;
  if (!channel_shape(sum->input(1), value.shape())) return std::nullopt;
  return Layer{&sum->input(0).node(), unbroadcast(sum->input(1))};
}

/// Whether weights times these factors, or over them, stay well within the range of 16-bit floats.
bool is_moderate(Value factors, bool divides) {
  double largest = 0;
  for (const double factor : constant_of(factors)->load().to_reals()) {
    if (std::isnan(factor)) return false;
    largest = std::max(largest, std::abs(divides ? 1 / factor : factor));
  }
  return largest == 0 || (largest >= 0x1p-10 && largest <= 0x1p10);
}

/// The shape in which one number for each of the result's channels broadcasts over the weights.
std::optional<Dims> channel_shape_in_weights(const Node& contraction, Dim channels) {
  Dims shape(contraction.input(1).rank(), 1);
  const auto* transposed = contraction.op().as<ConvTranspose>();
  if (transposed && transposed->groups != 1) return std::nullopt;
  (contraction.is<Conv>() ? shape.front() : shape.back()) = channels;
  return shape;
}

/// `fn(layer, operand)` as a layer, for a constant operand for each channel.
std::optional<Value> absorb(Builder& b, const Layer& layer, Fn fn, Value constant, const Dims& shape) {
  const Node& contraction = *layer.contraction;
  Value result = contraction.output();
  if (fn == Fn::Mul || fn == Fn::Div) {
    const Value weights = contraction.input(1);
    const auto factor_shape = channel_shape_in_weights(contraction, shape.back());
    if (!factor_shape || !is_private_constant(weights) || !is_float(weights.dtype()) ||
        !is_moderate(constant, fn == Fn::Div))
      return std::nullopt;
    const Value scaled = b.apply(fn, weights, b.reshape(constant, *factor_shape));
    result = b.graph().add(contraction.op(), {contraction.input(0), scaled}, contraction.name()).output();
    if (!layer.bias) return result;
  }
  const Value operand = b.reshape(constant, shape);
  if (layer.bias) return b.add(result, b.apply(fn, layer.bias, operand));
  return b.add(result, fn == Fn::Sub ? b.apply(Fn::Neg, operand) : operand);
}

/// Folds a bias, a scale or a step of batch norm into the layer before it, also across a reshape.
std::optional<Value> fold_into_layer(Builder& b, const Node& node) {
  const Fn fn = node.attrs<Elementwise>().fn;
  if (!is_float(node.output().dtype()) || as_layer(node.output())) return std::nullopt;
  for (const auto& [x, operand] : both_orders(node)) {
    if (x != node.input(0) && !is_commutative(fn)) break;
    const Value source = x.producer<Reshape>() ? x.node().input(0) : x;
    const auto layer = x.has_one_user() && source.has_one_user() ? as_layer(source) : std::nullopt;
    const auto shape = layer ? channel_shape(operand, source.shape()) : std::nullopt;
    if (!layer || !shape) continue;
    const auto result = absorb(b, *layer, fn, unbroadcast(operand), *shape);
    if (result) return b.reshape(*result, x.shape());
  }
  return std::nullopt;
}

/// conv(pad(x)) -> conv(x) with wider padding. At a model's input, a transpose lies between the two.
std::optional<Value> fold_pad_into_conv(Builder& b, const Node& node) {
  const Node* transpose = node.input(0).producer<Transpose>();
  const Node* pad = (transpose ? transpose : &node)->input(0).producer<Pad>();
  if (!pad || !is_splat(pad->input(1), 0)) return std::nullopt;
  const Ints perm =
      transpose ? transpose->attrs<Transpose>().perm : identity_permutation(node.output().rank());
  const Dims before = permuted(pad->attrs<Pad>().before, perm);
  const Dims after = permuted(pad->attrs<Pad>().after, perm);
  // A convolution pads neither the batch nor the channels.
  if (before.front() + after.front() + before.back() + after.back() != 0) return std::nullopt;
  Conv conv = node.attrs<Conv>();
  for (int axis = 0; axis < conv.window.rank(); ++axis) {
    conv.window.pad_before[axis] += before[axis + 1];
    conv.window.pad_after[axis] += after[axis + 1];
  }
  return b.make(conv, {b.transpose(pad->input(0), perm), node.input(1)});
}

/// The matmul's result with its bias, if it has one.
Value end_of_layer(const Node& matmul) {
  if (!matmul.output().has_one_user()) return matmul.output();
  const Value next = matmul.output().users().front()->output();
  return next.producer<Elementwise>() && as_layer(next) ? next : matmul.output();
}

/// Products of one input can become one if their families are equal.
struct Family {
  /// An odd width would misalign the rows of all its siblings, so it joins only its like.
  int64_t odd_width = 0;
  /// How the weights are coded, unless they are a plain constant.
  std::optional<PackedMatMul> coding;

  bool operator==(const Family&) const = default;
};

std::optional<Family> family_of(const Node& node) {
  if (!node.is<MatMul>() || node.input(1).dtype() != node.output().dtype()) return std::nullopt;
  const Value weights = node.input(1);
  Family family;
  if (!is_private_constant(weights)) {
    const std::vector<CodedWeights> parts = coded_weights(node);
    if (parts.size() != 1 || !weights.has_one_user()) return std::nullopt;
    family.coding = parts[0].op;
  }
  if (const int64_t width = weights.dim(-1).value(); width % 8 != 0) family.odd_width = width;
  return family;
}

void merge(Graph& graph, const std::vector<const Node*>& siblings) {
  std::vector<std::string> names;
  for (const Node* matmul : siblings) names.push_back(matmul->name());
  std::erase(names, "");
  Builder b(graph, join(names, " + "));
  const Value x = siblings.front()->input(0);
  const int last = x.rank() - 1;
  Values ends;
  Values weights;
  Values biases;
  for (const Node* matmul : siblings) {
    ends.push_back(end_of_layer(*matmul));
    weights.push_back(matmul->input(1));
    Dims shape(x.rank(), 1);
    shape.back() = matmul->output().dim(-1);
    const Value bias =
        ends.back() == matmul->output() ? b.scalar(x.dtype(), 0) : unbroadcast(ends.back().node().input(1));
    biases.push_back(b.broadcast(bias, shape));
  }
  Value all = b.make(MatMul{}, {x, b.concat(weights, last)});
  const auto has_bias = [](Value end) { return !end.producer<MatMul>(); };
  if (std::ranges::any_of(ends, has_bias)) all = b.add(all, b.concat(biases, last));

  Values parts;
  Dim start = 0;
  for (const Value end : ends) {
    parts.push_back(b.slice(all, last, start, end.dim(-1)));
    start += end.dim(-1);
  }
  for (size_t i = 0; i < ends.size(); ++i) graph.replace(ends[i], parts[i]);
}

}  // namespace

void fold_into_contractions(Rewriter& rewriter) {
  using enum Accuracy;
  rewriter.run({
      {"fold_add_into_layer", Fn::Add, Rounding, fold_into_layer},
      {"fold_sub_into_layer", Fn::Sub, Rounding, fold_into_layer},
      {"fold_mul_into_layer", Fn::Mul, Rounding, fold_into_layer},
      {"fold_div_into_layer", Fn::Div, Rounding, fold_into_layer},
      {"fold_pad_into_conv", Conv::kind, Exact, fold_pad_into_conv},
  });
}

void merge_sibling_matmuls(Rewriter& rewriter) {
  for (const Node* node : rewriter.graph().sorted()) {
    const std::optional<Family> family = node->is_erased() ? std::nullopt : family_of(*node);
    if (!family) continue;
    std::vector<const Node*> siblings = node->input(0).users();
    std::erase_if(siblings, [&](const Node* user) {
      return user->input(0) != node->input(0) || family_of(*user) != family;
    });
    std::ranges::sort(siblings, {}, &Node::id);
    if (siblings.size() > 1 && rewriter.admit("merge_siblings", *node)) merge(rewriter.graph(), siblings);
  }
  rewriter.run();
}

}  // namespace ferrule
