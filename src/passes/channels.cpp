// Shapes a contraction's input channels for tensor cores, which read them in aligned vectors. The rewrites
// only add products with zero weights, and leave views and pads that fuse into the input's producer.
#include <algorithm>

#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

/// The channels rounded up to `alignment` bytes.
int64_t aligned(int64_t channels, DType dtype, int alignment) {
  const int64_t multiple = std::max<int64_t>(1, alignment / byte_size(dtype));
  return (channels + multiple - 1) / multiple * multiple;
}

/// With zeros at the end of one axis, up to this size.
Value with_channels(Builder& b, Value x, int64_t channels, int64_t axis_from_end = 1) {
  Dims after(x.rank(), 0);
  after.end()[-axis_from_end] = channels - x.dim(-axis_from_end);
  return b.pad(x, Dims(x.rank(), 0), after, b.scalar(x.dtype(), 0));
}

bool has_plain_weights(const Node& conv) {
  return conv.attrs<Conv>().groups == 1 && constant_of(conv.input(1));
}

/// [N, spatial..., C] with each spatial axis padded or cropped to `blocks * stride`, as
/// [N, blocks..., strides * C].
Value to_depth(Builder& b, Value x, const Dims& pad_before, const Dims& blocks, const Ints& strides) {
  const int rank = static_cast<int>(strides.size());
  Dims before(rank + 2, 0);
  Dims after(rank + 2, 0);
  Dims split = {x.dim(0)};
  Dims merged = {x.dim(0)};
  Ints perm(2 * rank + 2, 0);
  for (int axis = 0; axis < rank; ++axis) {
    before[axis + 1] = pad_before[axis];
    after[axis + 1] = blocks[axis] * strides[axis] - pad_before[axis] - x.dim(axis + 1);
    split.insert(split.end(), {blocks[axis], strides[axis]});
    merged.push_back(blocks[axis]);
    perm[1 + axis] = 1 + 2 * axis;
    perm[1 + rank + axis] = 2 + 2 * axis;
  }
  split.push_back(x.dim(-1));
  merged.push_back(x.dim(-1) * element_count(strides));
  perm.back() = 2 * rank + 1;
  const Value padded = b.pad(x, before, after, b.scalar(x.dtype(), 0));
  return b.reshape(b.transpose(b.reshape(padded, split), perm), merged);
}

/// A strided convolution of a few channels -> one of stride 1 over blocks of pixels. In 16-bit values, 7x7 on
/// 3 channels padded to 16 takes 784 products for a result, and 4x4 on 12 padded to 16 takes 256.
std::optional<Value> space_to_depth(Builder& b, const Node& node, int alignment) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Window& window = node.attrs<Conv>().window;
  const int rank = window.rank();
  if (!has_plain_weights(node) || window.dilations != Ints(rank, 1) || window.strides == Ints(rank, 1))
    return std::nullopt;

  Dims taps;
  Dims blocks;
  for (int axis = 0; axis < rank; ++axis) {
    if (!x.dim(axis + 1).is_constant() || !window.pad_before[axis].is_constant()) return std::nullopt;
    taps.push_back(ceil_div(weights.dim(axis + 1), window.strides[axis]));
    blocks.push_back(node.output().dim(axis + 1) + taps.back() - 1);
  }
  const int64_t channels = weights.dim(-1).value();
  const int64_t old_taps = product(Dims(weights.shape().begin() + 1, weights.shape().end() - 1)).value();
  // One instruction sums over two aligned vectors, however few channels a tap has.
  const int64_t old_products = old_taps * aligned(channels, x.dtype(), 2 * alignment);
  const int64_t depth = aligned(channels * element_count(window.strides), x.dtype(), alignment);
  if (byte_size(x.dtype(), channels) >= alignment || product(taps).value() * depth >= old_products)
    return std::nullopt;

  const Dims none(rank, 0);
  const Conv dense{{Ints(rank, 1), Ints(rank, 1), none, none}};
  // The copy is made anyway, so its pixels may as well be whole sectors of memory.
  const auto filled = [&](Value deep) {
    const bool straddles = byte_size(x.dtype(), depth) > 2 * alignment;
    return straddles ? with_channels(b, deep, aligned(depth, x.dtype(), 2 * alignment)) : deep;
  };
  return b.make(dense, {filled(to_depth(b, x, window.pad_before, blocks, window.strides)),
                        filled(to_depth(b, weights, none, taps, window.strides))});
}

std::optional<Value> pad_channels(Builder& b, const Node& node, int alignment) {
  if (!has_plain_weights(node)) return std::nullopt;
  const int64_t channels = node.input(1).dim(-1).value(),
                wanted = aligned(channels, node.input(0).dtype(), alignment);
  if (wanted == channels) return std::nullopt;
  return b.make(node.op(),
                {with_channels(b, node.input(0), wanted), with_channels(b, node.input(1), wanted)});
}

/// The same for the depth of a product with constant weights.
std::optional<Value> pad_depth(Builder& b, const Node& node, int alignment) {
  const Value weights = node.input(1);
  if (!constant_of(weights) || !is_float(weights.dtype()) || weights.dtype() == DType::F64)
    return std::nullopt;
  const int64_t depth = weights.dim(-2).value(), wanted = aligned(depth, weights.dtype(), alignment);
  if (wanted == depth) return std::nullopt;
  return b.make(node.op(), {with_channels(b, node.input(0), wanted), with_channels(b, weights, wanted, 2)});
}

void run_on(Rewriter& rewriter, std::string_view name, const OpKind& kind,
            std::optional<Value> (*rule)(Builder&, const Node&, int)) {
  const int alignment = rewriter.options().channel_alignment;
  const auto apply = [&](Builder& b, const Node& node) { return rule(b, node, alignment); };
  if (alignment > 1) rewriter.run({{name, kind, Accuracy::Rounding, apply}});
}

}  // namespace

void move_space_to_depth(Rewriter& rewriter) {
  run_on(rewriter, "space_to_depth", Conv::kind, space_to_depth);
}

void align_channels(Rewriter& rewriter) {
  run_on(rewriter, "pad_channels", Conv::kind, pad_channels);
  run_on(rewriter, "pad_depth", MatMul::kind, pad_depth);
}

}  // namespace ferrule
