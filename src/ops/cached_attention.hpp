#pragma once

#include "ops/builder.hpp"

namespace ferrule {

/// One new token of each sequence meets the keys and values of the tokens before it, and joins them.
///
///   heads         [B, H + 2 Hkv, D]   its queries, then its keys, then its values
///   keys, values  [B, Hkv, C, D]      the caches, which may hold anything from `lengths` on
///   lengths       i64[B]              where the token goes, by the rules of a gather
///   turns         [B, 2, D]           if `rotary`: a cosine and a sine for each element of a head
///   bias          [B, 1 or H, C]      optional
///
/// The last two have the `widened` type. The results are the attention [B, H, D], as Attention's, and both
/// caches with the token in them. A solver accepts a cache's result at the address of its operand, and then
/// writes only the token.
struct CachedAttention {
  static const OpKind kind;
  /// The operands that come before the turns and the bias.
  static constexpr size_t first_wide_operand = 4;

  double scale = 1;
  /// Each query and key `x = [low, high]` first becomes `x * cosine + [-high, low] * sine`.
  bool rotary = false;
  bool zero_masked_rows = false;
  void fields(Fields& f) { f("scale", scale), f("rotary", rotary), f("zero_masked_rows", zero_masked_rows); }

  size_t bias_operand() const { return first_wide_operand + (rotary ? 1 : 0); }
};

Types infer(const CachedAttention& op, const Types& inputs);
Values decompose(const CachedAttention& op, Builder& b, const Values& inputs);

}  // namespace ferrule
