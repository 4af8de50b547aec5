// A contraction of two dequantised operands becomes one of their 8-bit codes, dequantised afterwards:
//
//   sum (x - zx) sx (w - zw) sw  =  (sum x w  -  zx sum (w - zw)  -  zw sum x) sx sw
//
// The second term is a constant for each channel, and symmetric weights have no third. Where no solver takes
// such a contraction, it stays in floats.
#include <algorithm>
#include <numeric>
#include <utility>

#include "base/hash.hpp"
#include "base/named_recipe.hpp"
#include "ops/evaluate.hpp"
#include "passes/passes.hpp"
#include "passes/quantized.hpp"

namespace ferrule {
namespace {

/// view(dequantize(x)) -> dequantize(view(x)).
Value with_views_beneath(Builder& b, Value value) {
  const Node& view = value.node();
  if (!is_view(view)) return value;
  const Node& inner = with_views_beneath(b, view.input(0)).node();
  Values operands;
  for (const Value x : inner.inputs()) operands.push_back(b.make(view.op(), {x}));
  return b.graph().add(inner.op(), operands, inner.name()).output();
}

bool has_codes_on_both_sides(const Node& node) {
  const Node* weights = reads_codes(node) ? dequantizer_of(node.input(1)) : nullptr;
  const auto is_constant = [](Value x) { return constant_of(viewed(x)) != nullptr; };
  return weights && std::ranges::all_of(weights->inputs(), is_constant);
}

std::optional<Value> view_codes(Builder& b, const Node& node) {
  if (!has_codes_on_both_sides(node)) return std::nullopt;
  return b.make(node.op(), {with_views_beneath(b, node.input(0)), with_views_beneath(b, node.input(1))});
}

class Layer {
 public:
  Layer(Builder& b, const Node& node)
      : b_(b),
        node_(node),
        left_(node.input(0).node()),
        right_(node.input(1).node()),
        channel_axis_(node.is<Conv>() ? 0 : -1),
        by_channel_(node.output().rank(), 1) {
    by_channel_.back() = node.output().dim(-1);
  }

  bool has_plain_scales() const {
    const auto parameters = [](const Node& node) { return std::span(node.inputs()).subspan(1); };
    const auto is_for_tensor = [](Value x) { return unbroadcast(x).type().size() == 1; };
    const auto is_for_channels = [&](Value x) {
      return constant_of(unbroadcast(x)) && unbroadcast(x).type().size() == unbroadcast(x).dim(channel_axis_);
    };
    return constant_of(right_.input(0)) && right_.input(0).type().size() != 0 &&
           (node_.is<Conv>() || node_.output().rank() == 2) &&
           is_float(left_.input(0).dtype()) == is_float(right_.input(0).dtype()) &&
           std::ranges::all_of(parameters(left_), is_for_tensor) &&
           std::ranges::all_of(parameters(right_), is_for_channels);
  }

  std::optional<Value> in_bytes(const std::function<bool(const Node&)>& claims) {
    const Value x_zero = zero_point_of(left_);
    const bool is_shifted = x_zero && !is_splat(x_zero, 0);
    const Ints w_zeros = signed_zero_points();
    const bool is_symmetric = std::ranges::all_of(w_zeros, [](int64_t zero) { return zero == 0; });
    if (is_float(left_.input(0).dtype()) && (is_shifted || !is_symmetric)) return std::nullopt;

    const Blob weights = signed_weights();
    const auto [op, x] = is_shifted ? padded_with(x_zero) : std::pair(node_.op(), left_.input(0));
    Value sums = b_.make(op, {x, b_.constant(weights)});
    if (!claims || !claims(sums.node())) return std::nullopt;
    if (!is_symmetric) {
      const std::optional<Value> totals = sums_of_codes(op, x, weights.shape());
      if (!totals) return std::nullopt;
      const bool are_equal = std::ranges::count(w_zeros, w_zeros[0]) == std::ssize(w_zeros);
      const Value zeros = are_equal ? b_.integer(DType::I32, w_zeros[0]) : for_channels(w_zeros);
      sums = b_.add(sums, b_.mul(*totals, b_.apply(Fn::Neg, zeros)));
    }
    if (is_shifted)
      sums = b_.add(sums, b_.mul(for_channels(negated_sums(weights, w_zeros)), b_.cast(x_zero, DType::I32)));

    const DType to = node_.output().dtype(), wide = widened(to);
    Dims shape = by_channel_;
    shape.back() = unbroadcast(right_.input(1)).type().size();
    const Value unit = b_.mul(b_.cast(unbroadcast(left_.input(1)), wide),
                              b_.cast(b_.reshape(unbroadcast(right_.input(1)), shape), wide));
    return with_scaling(b_, Dequantize{to}, sums, unit, {});
  }

 private:
  int64_t channels() const { return by_channel_.back().value(); }

  Value for_channels(const Ints& values) {
    return b_.constant(Tensor::from_integers(DType::I32, evaluate(by_channel_), values));
  }

  /// Unsigned weights and their zero points move down by 128.
  Blob signed_weights() const {
    const Blob& stored = *constant_of(right_.input(0));
    if (stored.dtype() != DType::U8) return stored;
    const auto shift = [stored] {
      const Tensor given = stored.load(), shifted(DType::I8, stored.shape());
      std::ranges::transform(std::span(given.data(), given.size()), shifted.data(),
                             [](std::byte code) { return code ^ std::byte{0x80}; });
      return shifted;
    };
    return {DType::I8, stored.shape(), NamedRecipe{digest("signed " + stored.key()), shift}};
  }

  Ints signed_zero_points() const {
    const Value stored = zero_point_of(right_);
    const std::vector<double> given = stored ? constant_of(stored)->load().to_reals() : std::vector{0.0};
    Ints zeros(channels());
    for (size_t i = 0; i < zeros.size(); ++i) {
      const double zero = given[i % given.size()];
      zeros[i] = is_float(right_.input(0).dtype())
                     ? int64_t{zero != 0}
                     : static_cast<int64_t>(zero) - (right_.input(0).dtype() == DType::U8 ? 128 : 0);
    }
    return zeros;
  }

  /// For each channel, the sum of `zero - w`.
  Ints negated_sums(const Blob& weights, const Ints& zeros) const {
    const Tensor values = weights.load();
    const int64_t count = channels(), depth = values.size() / count;
    const auto* w = values.data<int8_t>();
    Ints sums;
    for (const int64_t zero : zeros) sums.push_back(zero * depth);
    for (int64_t row = 0; row < (node_.is<Conv>() ? count : depth); ++row) {
      if (node_.is<Conv>()) {
        sums[row] -= std::accumulate(w + row * depth, w + (row + 1) * depth, int64_t{0});
      } else {
        for (int64_t channel = 0; channel < count; ++channel) sums[channel] -= w[row * count + channel];
      }
    }
    return sums;
  }

  /// A convolution pads with the code 0, which is not the value 0.
  std::pair<Op, Value> padded_with(Value zero) {
    if (!node_.is<Conv>()) return {node_.op(), left_.input(0)};
    Conv conv = node_.attrs<Conv>();
    const auto taken_out = [](Dims& pads) {
      Dims all = std::exchange(pads, Dims(pads.size(), 0));
      all.insert(all.begin(), 0);
      all.emplace_back(0);
      return all;
    };
    const Dims before = taken_out(conv.window.pad_before), after = taken_out(conv.window.pad_after);
    return {conv, b_.pad(left_.input(0), before, after, b_.reshape(zero, {}))};
  }

  /// What each result would be if all weights were 1.
  std::optional<Value> sums_of_codes(const Op& op, Value x, Shape shape) {
    const int64_t groups = op.as<Conv>() ? op.as<Conv>()->groups : 1;
    if (groups != 1 && groups != channels()) return std::nullopt;
    (op.as<Conv>() ? shape.front() : shape.back()) = groups;
    const Tensor ones(DType::I8, shape);
    std::fill_n(ones.data<int8_t>(), ones.size(), 1);
    return b_.make(op, {x, b_.constant(ones)});
  }

  Builder& b_;
  const Node &node_, &left_, &right_;
  /// Of the weights.
  int64_t channel_axis_;
  /// The shape of one number for each of the result's channels.
  Dims by_channel_;
};

/// Float solvers want constant weights, which they pack once.
std::optional<Value> expand_weights(Builder& b, const Node& node) {
  const Node* weights = has_codes_on_both_sides(node) ? node.input(1).producer<Dequantize>() : nullptr;
  if (!weights || !is_float(node.output().dtype()) || !is_static(weights->output().shape()))
    return std::nullopt;
  std::vector<Blob> operands;
  std::string key = weights->op().key();
  for (const Value x : weights->inputs()) {
    const Blob* blob = constant_of(operands.empty() ? x : unbroadcast(x));
    if (!blob) return std::nullopt;
    key += "|" + operands.emplace_back(*blob).key();
  }
  const auto expand = [op = weights->op(), operands] {
    Tensors inputs;
    for (const Blob& blob : operands)
      inputs.push_back(evaluate(Broadcast{to_dims(operands[0].shape())}, {blob.load()}).front());
    return evaluate(op, inputs).front();
  };
  const Blob expanded(node.output().dtype(), operands[0].shape(), NamedRecipe{digest(key), expand});
  return b.make(node.op(), {node.input(0), b.constant(expanded)});
}

}  // namespace

void contract_in_bytes(Rewriter& rewriter) {
  using enum Accuracy;
  const PassOptions& options = rewriter.options();
  if (std::ranges::none_of(rewriter.graph().sorted(), [](const Node* node) { return reads_codes(*node); }))
    return;
  const bool quantizes = options.low_precision.contractions.has_value();
  rewriter.run(unsigned_code_rules());
  rewriter.run(early_quantizer_rules());
  if (quantizes) rewriter.run(weight_rounding_rules());
  rewriter.run({{"view_codes", {}, Exact, view_codes}});
  const auto contract = [&](Builder& b, const Node& node) -> std::optional<Value> {
    if (!has_codes_on_both_sides(node) || is_view(node.input(0).node()) || is_view(node.input(1).node()))
      return std::nullopt;
    Layer layer(b, node);
    return layer.has_plain_scales() ? layer.in_bytes(options.claims) : std::nullopt;
  };
  rewriter.run({{"contract_codes", {}, Rounding, contract}});
  rewriter.run({{"expand_weights", {}, Exact, expand_weights}});
  rewriter.run(requantization_rules(quantizes));
}

}  // namespace ferrule
