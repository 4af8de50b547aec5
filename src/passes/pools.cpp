// An average pool is linear and treats all channels alike, so it may trade places with a convolution of one
// tap, or become a depthwise one.
#include <algorithm>
#include <bit>

#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

bool is_linear_pool(const Node& node) {
  const auto* pool = node.op().as<WindowReduce>();
  return pool != nullptr && pool->reduction == ReduceKind::Mean && is_float(node.output().dtype());
}

/// Whether it maps each pixel's channels to that same pixel's.
bool mixes_only_channels(const Node& node) {
  if (!node.is<Conv>() || node.input(0).dtype() != node.output().dtype()) return false;
  const Window& window = node.attrs<Conv>().window;
  const Dims none(window.rank(), 0);
  const Value w = node.input(1);
  return w.type().size() == w.dim(0) * w.dim(-1) && window.strides == Ints(window.rank(), 1) &&
         window.pad_before == none && window.pad_after == none;
}

bool has_stride(const Node& pool) {
  return std::ranges::any_of(pool.attrs<WindowReduce>().window.strides,
                             [](int64_t step) { return step > 1; });
}

/// pool(conv(x)) -> conv(pool(x)), where the pool leaves fewer pixels.
std::optional<Value> pool_first(Builder& b, const Node& pool) {
  const Node& conv = pool.input(0).node();
  if (!is_linear_pool(pool) || !has_stride(pool) || !pool.input(0).has_one_user() ||
      !mixes_only_channels(conv))
    return std::nullopt;
  return b.graph().add(conv.op(), {b.make(pool.op(), {conv.input(0)}), conv.input(1)}, conv.name()).output();
}

/// conv(pool(x)) -> pool(conv(x)), where the convolution leaves fewer channels. A pool that does not count
/// its padding has a divisor for each pixel after it.
std::optional<Value> pool_last(Builder& b, const Node& conv) {
  const Node* quotient = applied(conv.input(0), Fn::Div);
  const Value pooled = quotient ? quotient->input(0) : conv.input(0);
  const Node& pool = pooled.node();
  if (!mixes_only_channels(conv) || !is_linear_pool(pool) || has_stride(pool) || !pooled.has_one_user() ||
      !conv.input(0).has_one_user() || !known_lt(conv.output().dim(-1), pooled.dim(-1)) ||
      (quotient && unbroadcast(quotient->input(1)).dim(-1) != 1)) {
    return std::nullopt;
  }
  const Value mixed = b.make(conv.op(), {pool.input(0), conv.input(1)});
  b.set_node_name(pool.name());
  const Value result = b.make(pool.op(), {mixed});
  return quotient ? b.div(result, unbroadcast(quotient->input(1))) : result;
}

/// Only where windows overlap, since otherwise the pool is better fused with what comes before it.
std::optional<Value> pool_by_convolution(Builder& b, const Node& node, const PassOptions& options) {
  constexpr int64_t fewest_channels = 16, most_taps = 49;
  const auto& [reduction, size, window] = node.attrs<WindowReduce>();
  const Value x = node.input(0);
  const int64_t channels = x.dim(-1).constant().value_or(0), taps = element_count(size);
  if (!is_linear_pool(node) || std::ranges::count(options.types_pooled_by_convolution, x.dtype()) == 0 ||
      channels < fewest_channels || byte_size(x.dtype(), channels) % options.channel_alignment != 0 ||
      taps > most_taps || window.rank() > 2 || size.back() <= window.strides.back()) {
    return std::nullopt;
  }
  Shape shape = {channels};
  shape.insert(shape.end(), size.begin(), size.end());
  shape.push_back(1);
  // 16 bits would round a ninth, and so bias every result. They hold a sixteenth exactly.
  const auto divisor =
      static_cast<float>(is_narrow_float(x.dtype()) ? std::bit_ceil(static_cast<uint64_t>(taps)) : taps);
  const Tensor weights(DType::F32, shape);
  std::fill_n(weights.data<float>(), weights.size(), 1 / divisor);
  const Value sum = b.make(Conv{window, channels}, {x, b.cast(b.constant(weights), x.dtype())});
  return b.cast(b.mul(b.cast(sum, DType::F32), divisor / static_cast<double>(taps)), x.dtype());
}

}  // namespace

void move_pools(Rewriter& rewriter) {
  using enum Accuracy;
  rewriter.run({{"pool_first", WindowReduce::kind, Rounding, pool_first},
                {"pool_last", Conv::kind, Rounding, pool_last}});
  const auto convolve = [&](Builder& b, const Node& node) {
    return pool_by_convolution(b, node, rewriter.options());
  };
  rewriter.run({{"pool_by_convolution", WindowReduce::kind, Rounding, convolve}});
}

}  // namespace ferrule
