#include "ops/cached_attention.hpp"

#include <cmath>

#include "ops/infer.hpp"
#include "ops/scatter.hpp"

namespace ferrule {
namespace {

void expect(std::string_view what, const Type& given, const Type& expected) {
  if (given != expected) fail("{} must be {}, not {}", what, to_string(expected), to_string(given));
}

Value turned(Builder& b, Value heads, Value turns) {
  const Value x = b.cast(heads, turns.dtype());
  const Dim half = floor_div(x.dim(2), 2);
  const Value across = b.concat({b.apply(Fn::Neg, b.slice(x, 2, half, half)), b.slice(x, 2, 0, half)}, 2);
  return b.cast(b.add(b.mul(x, b.slice(turns, 1, 0, 1)), b.mul(across, b.slice(turns, 1, 1, 1))),
                heads.dtype());
}

}  // namespace

Types infer(const CachedAttention& op, const Types& inputs) {
  check_operand_count(CachedAttention::kind.name, inputs.size(), op.bias_operand(), op.bias_operand() + 1);
  const Type &heads = inputs[0], &cache = inputs[1];
  if (!is_float(heads.dtype) || heads.rank() != 3 || cache.rank() != 4)
    fail("{} and {} are not the floats of heads and of a cache", to_string(heads), to_string(cache));
  const Dim rows = heads.shape[0], size = heads.shape[2], key_heads = cache.shape[1],
            capacity = cache.shape[2];
  const Dim queries = heads.shape[1] - 2 * key_heads;
  if (!known_lt(0, queries) || !known_lt(0, key_heads) || !known_multiple(queries, key_heads))
    fail("{} query heads cannot share {} key heads", to_string(queries), to_string(key_heads));

  expect("the keys", cache, {heads.dtype, {rows, key_heads, capacity, size}});
  expect("the values", inputs[2], cache);
  expect("the lengths", inputs[3], {DType::I64, {rows}});
  if (op.rotary) {
    if (!known_multiple(size, 2)) fail("a head of {} elements has no halves to turn", to_string(size));
    expect("the turns", inputs[4], {widened(heads.dtype), {rows, 2, size}});
  }
  if (inputs.size() > op.bias_operand()) {
    const bool is_shared = inputs.back().rank() == 3 && inputs.back().shape[1] == 1;
    expect("the bias", inputs.back(), {widened(heads.dtype), {rows, is_shared ? 1 : queries, capacity}});
  }
  return {{heads.dtype, {rows, queries, size}}, cache, cache};
}

Values decompose(const CachedAttention& op, Builder& b, const Values& inputs) {
  const Value heads = inputs[0];
  const Dim rows = heads.dim(0), size = heads.dim(2), key_heads = inputs[1].dim(1),
            capacity = inputs[1].dim(2);
  const Dim queries = heads.dim(1) - 2 * key_heads;
  const auto part = [&](Dim first, Dim count, bool turns) {
    const Value x = b.slice(heads, 1, first, count);
    return b.reshape(turns ? turned(b, x, inputs[4]) : x, {rows, count, 1, size});
  };

  const Value place = b.reshape(checked_positions(b, inputs[3], capacity), {rows, 1, 1, 1});
  const Value slots = b.iota({capacity, 1}, 0), is_new = b.apply(Fn::Equal, slots, place);
  const Value keys = b.where(is_new, part(queries, key_heads, op.rotary), inputs[1]);
  const Value values = b.where(is_new, part(queries + key_heads, key_heads, false), inputs[2]);

  // A weight of 0 would not hide a NaN.
  const auto filled = [&](Value cache) {
    return b.where(b.apply(Fn::LessEqual, slots, place), cache, b.scalar(cache.dtype(), 0));
  };
  const DType wide = widened(heads.dtype());
  const Value shown = inputs.size() > op.bias_operand()
                          ? b.reshape(inputs.back(), {rows, inputs.back().dim(1), 1, capacity})
                          : b.scalar(wide, 0);
  const Value bias =
      b.where(b.apply(Fn::LessEqual, b.iota({capacity}, 0), place), shown, b.scalar(wide, -HUGE_VAL));
  const Value attended = b.make(Attention{.scale = op.scale, .zero_masked_rows = op.zero_masked_rows},
                                {part(0, queries, op.rotary), filled(keys), filled(values),
                                 b.broadcast(bias, {rows, queries, 1, capacity})});
  return {b.reshape(attended, {rows, queries, size}), keys, values};
}

}  // namespace ferrule
