// Weights in 8 bits, symmetric about zero, with a scale for each channel of the result.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/hash.hpp"
#include "base/named_recipe.hpp"
#include "base/parallel.hpp"
#include "passes/quantized.hpp"

namespace ferrule {
namespace {

/// Weights as a matrix, of which either the rows or the columns are the channels.
struct Channels {
  int64_t rows, columns;
  bool are_rows;

  int64_t count() const { return are_rows ? rows : columns; }

  /// Calls `visit(position, channel)`. Each channel stays with one thread.
  void each(const auto& visit) const {
    parallel_for(count(), 64, [&](int64_t begin, int64_t end) {
      for (int64_t row = are_rows ? begin : 0; row < (are_rows ? end : rows); ++row) {
        for (int64_t column = are_rows ? 0 : begin; column < (are_rows ? columns : end); ++column)
          visit(row * columns + column, are_rows ? row : column);
      }
    });
  }
};

/// Nothing if a weight is not finite.
std::optional<std::vector<double>> scales_for(const Blob& weights, const Channels& channels, DType codes) {
  const Tensor values = weights.load().cast(DType::F32);
  // Magnitudes order as their bits do, with the infinities and NaNs last.
  std::vector<uint32_t> largest(channels.count());
  channels.each([&, from = values.data<float>()](int64_t at, int64_t channel) {
    largest[channel] = std::max(largest[channel], std::bit_cast<uint32_t>(std::abs(from[at])));
  });
  std::vector<double> scales;
  for (const uint32_t bits : largest) {
    const float scale = std::bit_cast<float>(bits) / (is_float(codes) ? 448.0F : 127.0F);
    if (!std::isfinite(scale)) return std::nullopt;
    scales.push_back(std::isnormal(scale) ? scale : 1);
  }
  return scales;
}

Tensor rounded(const Blob& weights, const Channels& channels, const Tensor& scales, DType codes) {
  const Tensor values = weights.load().cast(DType::F32);
  Tensor result(is_float(codes) ? DType::F32 : codes, values.shape());
  const auto quotient = [from = values.data<float>(), steps = scales.data<float>()](
                            int64_t at, int64_t channel) { return from[at] / steps[channel]; };
  if (is_float(codes)) {
    channels.each(
        [&, to = result.data<float>()](int64_t at, int64_t channel) { to[at] = quotient(at, channel); });
    return result.cast(codes);
  }
  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
  channels.each([&, to = result.data<uint8_t>()](int64_t at, int64_t channel) {
    to[at] = static_cast<uint8_t>(std::bit_cast<uint32_t>(quotient(at, channel) + 0x1.8p23F));
  });
  return result;
}

std::optional<Value> round_weights(Builder& b, const Node& node) {
  if (!reads_codes(node)) return std::nullopt;
  const Blob* weights = constant_of(node.input(1));
  if (!weights || !is_float(weights->dtype()) || weights->size() == 0) return std::nullopt;
  const DType codes = is_float(dequantizer_of(node.input(0))->input(0).dtype()) ? DType::F8E4M3FN : DType::I8;
  const bool is_conv = node.is<Conv>();
  const int64_t count = is_conv ? weights->shape().front() : weights->shape().back(),
                each = weights->size() / count;
  const Channels channels = is_conv ? Channels{count, each, true} : Channels{each, count, false};
  const std::optional<std::vector<double>> found = scales_for(*weights, channels, codes);
  if (!found) return std::nullopt;

  Shape shape(weights->shape().size(), 1);
  (is_conv ? shape.front() : shape.back()) = count;
  const Tensor scales = Tensor::from_reals(DType::F32, shape, *found);
  const NamedRecipe recipe = {
      digest(format("{} by channels {} of {}", name_of(codes), is_conv, weights->key())),
      [=, blob = *weights] { return rounded(blob, channels, scales, codes); }};
  const Value stored = b.constant(Blob(codes, weights->shape(), recipe));
  return b.make(node.op(), {node.input(0),
                            with_scaling(b, Dequantize{weights->dtype()}, stored, b.constant(scales), {})});
}

}  // namespace

Rules weight_rounding_rules() { return {{"round_weights", {}, Accuracy::Rounding, round_weights}}; }

}  // namespace ferrule
