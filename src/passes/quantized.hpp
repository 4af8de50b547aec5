// What the passes for 8-bit contractions share.
#pragma once

#include "base/byte_types.hpp"
#include "ops/quantization.hpp"
#include "passes/match.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {

/// The Dequantize of 8-bit codes that gives `value`, through any views.
const Node* dequantizer_of(Value value);

/// Whether it is a product or a convolution whose left operand has such a Dequantize.
bool reads_codes(const Node& node);

/// Whether the node dequantises the weights of one. However small, those are not folded.
bool is_quantized_weight(const Node& node);

/// A Quantize or a Dequantize of `x`. The scale and the zero point, which may be null, are broadcast.
Value with_scaling(Builder& b, const Op& op, Value x, Value scale, Value zero);

/// The zero point of a Quantize or a Dequantize, without its broadcast, or null.
Value zero_point_of(const Node& quantizer);

/// Turn signed activations with a zero point into unsigned ones, which after a ReLU have none.
Rules unsigned_code_rules();
/// Quantise as early as possible, so that only 8-bit values move.
Rules early_quantizer_rules();
/// Take a quantiser's division back into the scales of the layers before it. Failing that, it may become a
/// product with the reciprocal.
Rules requantization_rules(bool may_use_reciprocals);

/// Rounds the float weights of contractions that read codes, with a scale for each channel.
Rules weight_rounding_rules();

}  // namespace ferrule
