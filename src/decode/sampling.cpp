#include "decode/sampling.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/top_k.hpp"

namespace ferrule::decode {
namespace {

/// The output of SplitMix64 after `count` steps from `state`.
Value split_mix(Builder& b, Value state, Value count) {
  const auto word = [&](uint64_t bits) { return b.integer(DType::U64, static_cast<int64_t>(bits)); };
  const auto folded = [&](Value x, int shift) {
    return b.apply(Fn::Xor, x, b.apply(Fn::ShiftRight, x, word(shift)));
  };
  Value x = b.add(state, b.mul(b.cast(count, DType::U64), word(0x9e3779b97f4a7c15)));
  x = b.mul(folded(x, 30), word(0xbf58476d1ce4e5b9));
  x = b.mul(folded(x, 27), word(0x94d049bb133111eb));
  return folded(x, 31);
}

/// With this added to the scores, the largest is a draw from their softmax. Each token has noise of its own,
/// so the draw does not depend on the order of the candidates.
Value gumbel_noise(Builder& b, Value seed, Value position, Value tokens) {
  const Value bits = split_mix(b, split_mix(b, b.make(Bitcast{DType::U64}, {seed}), position), tokens);
  // 23 bits and a half are exact in f32, so this lies strictly between 0 and 1.
  const Value uniform = b.mul(b.add(b.cast(b.apply(Fn::ShiftRight, bits, 41.0), DType::F32), 0.5), 0x1p-23);
  return b.apply(Fn::Neg, b.apply(Fn::Log, b.apply(Fn::Neg, b.apply(Fn::Log, uniform))));
}

/// The sum of the elements before each. In two levels, since a GPU gives each line of a scan to one warp.
Value sums_before(Builder& b, Value x) {
  constexpr int64_t width = 256;
  const Dim count = x.dim(0), lines = ceil_div(count, width);
  const Value grid =
      b.reshape(b.make(Pad{{0}, {lines * width - count}}, {x, b.scalar(x.dtype(), 0)}), {lines, width});
  const Value within = b.make(Scan{1}, {grid}), totals = b.slice(within, 1, width - 1, 1);
  const Value sums = b.add(b.sub(b.make(Scan{0}, {totals}), totals), b.sub(within, grid));
  return b.slice(b.reshape(sums, {lines * width}), 0, 0, count);
}

/// Hides all but the fewest of the descending scores that have `share` of the probability.
Value nucleus(Builder& b, Value scores, Value share) {
  const Value weights = b.apply(Fn::Exp, b.sub(scores, b.slice(scores, 0, 0, 1)));
  const Value enough = b.mul(b.reduce(ReduceKind::Sum, weights, {0}), share);
  return b.where(b.apply(Fn::Less, sums_before(b, weights), enough), scores, b.scalar(DType::F32, -HUGE_VAL));
}

Value drawn(Builder& b, Value scores, Sampling::Form form, Value seed, Value position) {
  // The settings come as bits, and so they and all that follows stay in f32 when the model is narrowed.
  const Value settings =
      b.make(Bitcast{DType::F32}, {b.graph().add_input(std::string(settings_input), {DType::I32, {2}})});
  Value tokens = b.make(Iota{scores.dim(0)});
  if (form == Sampling::Form::AmongBest) {
    tokens = top_k(b, scores, 0, candidate_count());
    scores = b.gather(scores, 0, {tokens});
  }
  scores = b.mul(b.cast(scores, DType::F32), b.slice(settings, 0, 0, 1));
  if (form == Sampling::Form::AmongBest) scores = nucleus(b, scores, b.slice(settings, 0, 1, 1));
  const Value best = b.make(ArgReduce{}, {b.add(scores, gumbel_noise(b, seed, position, tokens))});
  return b.gather(tokens, 0, {best});
}

}  // namespace

Sampling::Form Sampling::form() const {
  if (temperature == 0 || top_k == 1) return Form::Greedy;
  return top_k == 0 && top_p == 1 ? Form::AmongAll : Form::AmongBest;
}

void Sampling::check() const {
  if (!std::isfinite(temperature) || temperature < 0)
    fail("temperature must be a finite number of 0 or more, not {}", temperature);
  if (top_k < 0) fail("top_k must not be negative, but is {}", top_k);
  if (std::isnan(top_p) || top_p <= 0 || top_p > 1)
    fail("top_p must be above 0 and at most 1, not {}", top_p);
}

Tensor Sampling::settings() const {
  // Within these bounds no score overflows or vanishes. A share of 2 is safe from rounding.
  const double factor = 1 / std::clamp(temperature, 1e-20, 1e20),
               share = top_p == 1 ? 2 : std::max(top_p, 1e-20);
  const auto bits = [](double x) { return std::bit_cast<int32_t>(static_cast<float>(x)); };
  return Tensor::from_integers(DType::I32, {2}, {bits(factor), bits(share)});
}

Dim candidate_count() { return Dim::symbol("candidate count"); }

Value choose_token(Builder& b, Value scores, Sampling::Form form, Value seed, Value position) {
  scores = b.add(scores, b.graph().add_input(std::string(bias_input), scores.type()));
  const Value token =
      form == Sampling::Form::Greedy ? b.make(ArgReduce{}, {scores}) : drawn(b, scores, form, seed, position);
  return b.where(b.apply(Fn::IsNan, b.reduce(ReduceKind::Max, scores, {0})), b.dim_value(no_token), token);
}

}  // namespace ferrule::decode
