// Attention and rotary embedding.
#include <cmath>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/tensor_reader.hpp"
#include "sym/undecided.hpp"

namespace ferrule::onnx {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Between [B, H, S, D] and [B, S, H, D].
Value swap_heads(Builder& b, Value x) { return b.transpose(x, {0, 2, 1, 3}); }

/// [B, H, S, D], from that or from [B, S, H * D].
Value heads_of(Builder& b, const Call& call, size_t input, std::string_view count) {
  const Value x = call.input(input, 3, 4);
  if (x.rank() == 4) return x;
  const Dim heads = expect_positive(count, call.integer(count));
  return swap_heads(
      b, b.reshape(x, {x.dim(0), x.dim(1), heads, exact_quotient(b, "the width", x.dim(2), heads)}));
}

/// From [B, S, H, D] to the form of the first input.
Value like_input(Builder& b, const Call& call, Value y) {
  if (call.input(0).rank() == 4) return swap_heads(b, y);
  return b.reshape(y, {y.dim(0), y.dim(1), y.dim(2) * y.dim(3)});
}

double score_scale(const Call& call, Value q) {
  if (call.has("scale")) return call.real("scale", 1);
  return 1 / std::sqrt(static_cast<double>(fixed_size(q.dim(3), "the head size")));
}

/// Open sizes that must agree may have different names in the file.
Values fitted_together(Builder& b, Value q, Value k, Value v) {
  return {q, b.broadcast(k, {q.dim(0), k.dim(1), k.dim(2), q.dim(3)}),
          b.broadcast(b.cast(v, q.dtype()), {q.dim(0), k.dim(1), k.dim(2), v.dim(3)})};
}

/// Keys or values with a head for each of the queries'.
Value for_each_query_head(Builder& b, Value q, Value x) {
  return widen(b, repeat_axis(b, x, 1, 1, exact_quotient(b, "the query heads", q.dim(1), x.dim(1))));
}

Value raw_scores(Builder& b, const Values& qkv, double scale) {
  const Value keys = b.transpose(for_each_query_head(b, qkv[0], qkv[1]), {0, 1, 3, 2});
  return b.mul(b.matmul(widen(b, qkv[0]), keys), scale);
}

/// All that is added to scores of this type, not yet broadcast. Null if nothing is.
Value score_bias(Builder& b, const Call& call, const Type& scores, Dim past, bool causal) {
  const Dim queries = scores.shape[2], keys = scores.shape[3];
  Value bias, allowed;
  const auto require = [&](Value condition) {
    allowed = allowed ? b.apply(Fn::And, allowed, condition) : condition;
  };
  if (call.has_input(3)) {
    Value mask = call.input(3, 1, 4);
    const bool is_bool = mask.dtype() == DType::Bool;
    if (!is_bool) mask = b.cast(mask, scores.dtype);
    // From opset 24 a mask may stop short of the last keys. Until then its axis could only broadcast.
    if (call.opset >= 24 && known_lt(mask.dim(-1), keys)) {
      mask = pad_axis(b, mask, mask.rank() - 1, 0, keys - mask.dim(-1), is_bool ? 0 : minus_infinity);
    }
    (is_bool ? allowed : bias) = mask;
  }
  const Value key = positions(b, keys);
  Value first_query = list_value(b, {past}, {});
  if (call.has_input(6)) {
    const Value valid_keys = aligned_to(b, call.input(6, 1, 1), 0, 4);
    require(b.apply(Fn::Less, key, valid_keys));
    first_query = b.sub(valid_keys, list_value(b, {queries}, {}));
  }
  const Value lead = b.sub(key, b.add(b.iota({queries, 1}, 0), first_query));
  const int64_t left = call.integer("left_window_size", -1);
  const int64_t right = causal ? 0 : call.integer("right_window_size", -1);
  if (left >= 0) require(b.apply(Fn::LessEqual, b.integer(DType::I64, -left), lead));
  if (right >= 0) require(b.apply(Fn::LessEqual, lead, b.integer(DType::I64, right)));
  if (!allowed) return bias;
  return b.where(allowed, bias ? bias : b.scalar(scores.dtype, 0), b.scalar(scores.dtype, minus_infinity));
}

/// The result and the scores that the fourth output asks for, where the composite cannot say them.
std::pair<Value, Value> spelled_out(Builder& b, const Call& call, const Values& qkv, Value bias,
                                    double scale) {
  const Value raw = raw_scores(b, qkv, scale);
  const double cap = call.real("softcap", 0);
  const Value capped = cap > 0 ? b.mul(b.apply(Fn::Tanh, b.div(raw, cap)), cap) : raw;
  const Value biased = bias ? b.add(capped, widen(b, bias)) : capped;
  const Value is_masked = b.apply(Fn::Equal, b.reduce(ReduceKind::Max, biased, {3}), minus_infinity);
  const Value weights = b.where(is_masked, b.scalar(raw.dtype(), 0), b.make(Softmax{3}, {biased}));
  const Values stages = {raw, capped, biased, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) fail("qk_matmul_output_mode is {} but must be from 0 to 3", stage);
  const Value y = swap_heads(b, b.matmul(weights, for_each_query_head(b, qkv[0], qkv[2])));
  return {b.cast(y, qkv[0].dtype()), b.cast(stages[stage], qkv[0].dtype())};
}

Results attention(Builder& b, const Call& call) {
  const auto with_past = [&](size_t input) {
    const Value current = heads_of(b, call, input, "kv_num_heads");
    return call.has_input(input + 3) ? b.concat({call.input(input + 3, 4, 4), current}, 2) : current;
  };
  const Value q = heads_of(b, call, 0, "q_num_heads"), k = with_past(1), v = with_past(2);
  const double scale = score_scale(call, q);
  const Dim past = call.has_input(4) ? call.input(4).dim(2) : 0;
  const Type scores{q.dtype(), {q.dim(0), q.dim(1), q.dim(2), k.dim(2)}};
  Values operands = fitted_together(b, q, k, v);

  const bool causal = call.flag("is_causal");
  if (call.real("softcap", 0) > 0 || call.wants_output(3)) {
    const auto [y, stage] = spelled_out(b, call, operands, score_bias(b, call, scores, past, causal), scale);
    return {like_input(b, call, y), k, v, stage};
  }
  // The composite's causal mask aligns the last query with the last key.
  const bool aligned = causal && !call.has_input(6) && past + q.dim(2) == k.dim(2);
  const Value bias = score_bias(b, call, scores, past, causal && !aligned);
  if (bias) operands.push_back(b.broadcast(bias, scores.shape));
  const Attention op{.scale = scale, .causal = aligned, .zero_masked_rows = static_cast<bool>(bias)};
  return {like_input(b, call, b.make(op, operands)), k, v};
}

/// Attention whose scores and weights pass through graphs of the model's.
Results flex_attention(Builder& b, const Call& call) {
  const Value q = call.input(0, 4, 4);
  const Values qkv = fitted_together(b, q, call.input(1, 4, 4), call.input(2, 4, 4));
  const double scale = score_scale(call, q);
  if (!call.has("score_mod") && !call.has("prob_mod")) return swap_heads(b, b.make(Attention{scale}, qkv));
  const auto modified = [&](std::string_view name, Value x) {
    if (!call.has(name)) return x;
    const Values results = call.import_graph(call.graph(name), call.draft, {x});
    expect_count(format("the list of {}'s outputs", name), results.size(), 1);
    return expect_shape(b, format("{}'s output", name), results[0], x.shape());
  };
  Value scores = raw_scores(b, qkv, scale);
  if (call.has("softmax_precision")) scores = b.cast(scores, element_type(call.integer("softmax_precision")));
  const Value weights = modified("prob_mod", b.make(Softmax{3}, {modified("score_mod", scores)}));
  const Value values = for_each_query_head(b, q, qkv[2]);
  return b.cast(b.matmul(b.cast(weights, values.dtype()), values), q.dtype());
}

Results rotary_embedding(Builder& b, const Call& call) {
  const Value x = swap_heads(b, heads_of(b, call, 0, "num_heads"));
  const int64_t stated = call.integer("rotary_embedding_dim", 0);
  const Dim rotated = stated == 0 ? x.dim(3) : expect_positive("rotary_embedding_dim", stated);
  const Dim half = exact_quotient(b, "the rotated size", rotated, 2);
  const auto table = [&](size_t input) {
    const Value rows = call.has_input(3) ? b.gather(call.input(input, 2, 2), 0, {call.input(3, 2, 2)})
                                         : call.input(input, 3, 3);
    return widen(b, b.reshape(rows, {rows.dim(0), rows.dim(1), 1, half}));
  };
  const Value cos = table(1), sin = table(2);
  const bool interleaved = call.flag("interleaved");
  const auto part = [&](int64_t i) {
    return widen(b, interleaved ? b.slice(x, 3, i, half, 2) : b.slice(x, 3, i * half, half));
  };
  const Value real = part(0), imaginary = part(1);
  const Values products = {b.mul(real, cos), b.mul(imaginary, sin), b.mul(real, sin), b.mul(imaginary, cos)};
  Values parts = {b.sub(products[0], products[1]), b.add(products[2], products[3])};
  for (Value& value : parts) value = aligned_to(b, b.cast(value, x.dtype()), 0, interleaved ? 5 : 4);
  Value y = b.reshape(b.concat(parts, interleaved ? 4 : 3), joined(sizes_of(x, 0, 3), {rotated}));
  if (rotated != x.dim(3)) y = b.concat({y, b.slice(x, 3, rotated, x.dim(3) - rotated)}, 3);
  return like_input(b, call, y);
}

}  // namespace

Importers attention_importers() {
  return {
      {"Attention", attention},
      {"RotaryEmbedding", rotary_embedding},
      {"ai.onnx.preview.FlexAttention", flex_attention},
  };
}

}  // namespace ferrule::onnx
