// Linear attention: a loop over the tokens that carries a matrix for each head, in float or better.
#include "import/onnx/control_flow.hpp"
#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {
namespace {

/// Each is [batch, tokens, state heads, readers, key size, value size], with 1 for any axis that it lacks.
/// The readers are the query heads that share a state. `decay` and `beta` may be null.
struct Sequences {
  Value query, key, value, decay, beta;
};

Sequences sequences_of(Builder& b, const Call& call) {
  const Value query = call.input(0, 3, 3);
  const Dim query_heads = expect_positive("q_num_heads", call.integer("q_num_heads"));
  const Dim key_heads = expect_positive("kv_num_heads", call.integer("kv_num_heads"));
  const int64_t stated = call.integer("v_num_heads", 0);
  const Dim heads = stated == 0 ? key_heads : expect_positive("v_num_heads", stated);
  if (stated != 0 && query_heads != key_heads) fail("with v_num_heads, q_num_heads must equal kv_num_heads");
  const Dim key_size = exact_quotient(b, "the queries' width", query.dim(2), query_heads);
  const auto width = [&](size_t input) { return call.input(input, 3, 3).dim(2); };
  const auto by_head = [&](size_t input, const Dims& sizes) {
    const Dims tokens = sizes_of(query, 0, 2);
    const Value x = expect_shape(b, quote(call.node.inputs.at(input)), call.input(input),
                                 joined(tokens, {product(sizes)}));
    const Dim repeats = exact_quotient(b, "the value heads", heads, sizes[0]);
    return repeat_axis(b, b.reshape(widen(b, x), joined(tokens, sizes)), 2, 1, repeats);
  };
  const Dim value_size = exact_quotient(b, "the values' width", width(2), heads);
  Sequences all = {
      by_head(0, {key_heads, exact_quotient(b, "the query heads", query_heads, key_heads), key_size, 1}),
      by_head(1, {key_heads, 1, key_size, 1}), by_head(2, {heads, 1, 1, value_size})};
  const std::string_view rule = call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (rule.starts_with("gated")) all.decay = by_head(4, {heads, 1, width(4) == heads ? 1 : key_size, 1});
  if (rule.ends_with("delta")) all.beta = by_head(5, {width(5) == 1 ? 1 : heads, 1, 1, 1});
  return all;
}

Results linear_attention(Builder& b, const Call& call) {
  const Sequences all = sequences_of(b, call);
  const Dim batch = all.query.dim(0), tokens = all.query.dim(1), heads = all.query.dim(2);
  const Dim key_size = all.key.dim(4), value_size = all.value.dim(5);
  const Dims matrices = {batch, heads, key_size, value_size};
  const Value past = call.has_input(3) ? expect_shape(b, "the state", call.input(3), matrices)
                                       : b.full({call.input(0).dtype(), matrices}, 0);

  const auto step = [&](Builder& inner, Draft& body, Value token, const Values& carried) {
    const auto now = [&](Value sequence) { return inner.gather(body.use(sequence), 1, {token}); };
    const auto read = [&](Value state, Value keys) {
      return inner.reduce(ReduceKind::Sum, inner.mul(state, now(keys)), {3});
    };
    Value state = carried[0], update = now(all.value);
    if (all.decay) state = inner.mul(state, inner.apply(Fn::Exp, now(all.decay)));
    if (all.beta) update = inner.mul(now(all.beta), inner.sub(update, read(state, all.key)));
    state = inner.add(state, inner.mul(now(all.key), update));
    Trip trip = {.carried = {state}, .stacked = {read(state, all.query)}};
    if (call.wants_output(2))
      trip.stacked.push_back(inner.reshape(inner.cast(state, past.dtype()), matrices));
    return trip;
  };
  const Value initial = b.reshape(b.cast(past, all.key.dtype()), {batch, heads, 1, key_size, value_size});
  const Values ends = repeat(b, call.draft, tokens, {initial}, step);

  Value y =
      b.transpose(b.reshape(ends[1], {tokens, batch, heads * all.query.dim(3) * value_size}), {1, 0, 2});
  const double scale = call.real("scale", 0);
  y = scale != 0 ? b.mul(y, scale) : b.mul(y, b.cast(b.apply(Fn::Rsqrt, size_value(b, key_size)), y.dtype()));
  Values results = {b.cast(y, call.input(0).dtype()), b.cast(b.reshape(ends[0], matrices), past.dtype())};
  if (call.wants_output(2)) results.push_back(b.transpose(ends[2], {1, 0, 2, 3, 4}));
  return results;
}

}  // namespace

Importers linear_attention_importers() { return {{"LinearAttention", linear_attention}}; }

}  // namespace ferrule::onnx
