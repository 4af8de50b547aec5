// Each graph reads one token. As written it takes a past of any length; in place it must give the same from
// caches whose unused slots hold NaN.
#include "decode/in_place.hpp"

#include <cmath>
#include <regex>

#include "ops/cached_attention.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "support/compare.hpp"
#include "support/errors.hpp"
#include "support/inputs.hpp"

namespace ferrule::decode {
namespace {

constexpr int64_t capacity = 9;

/// P stands for the length of the past.
Graph step(const std::string& statements) {
  const std::string text = R"(
    input %q: f32[1, 4, 1, 6]
    input %k: f32[1, 2, 1, 6]
    input %v: f32[1, 2, 1, 6]
    input %keys: f32[1, 2, P, 6]
    input %values: f32[1, 2, P, 6]
    %all_values = concat[2](%values, %v)
    output values = %all_values
  )" + statements;
  return parse_graph(std::regex_replace(text, std::regex(R"(\bP\b)"), "\"past length\""));
}

Graph with_plain_keys(const std::string& statements) {
  return step("%all_keys = concat[2](%keys, %k)\n output keys = %all_keys\n" + statements);
}

bool is_cache(std::string_view name) { return name == "keys" || name == "values"; }

Tensor filled_up(const Tensor& x) {
  const Pad pad = {{0, 0, 0, 0}, {0, 0, capacity - x.shape()[2], 0}};
  return evaluate(pad, {x, Tensor::from_reals(x.dtype(), {}, {NAN})})[0];
}

Graph checked_in_place(const Graph& graph) {
  std::vector<Guard> limits;
  Graph placed = with_caches_in_place(graph.clone(), limits);
  for (const int64_t length : {int64_t{1}, int64_t{4}, capacity - 1}) {
    const Tensors inputs = random_inputs(graph, {{past_length().symbol_name(), length}}, length);
    Tensors given = {Tensor::from_integers(DType::I64, {1}, {length})}, expected = evaluate(graph, inputs);
    for (size_t i = 0; i < inputs.size(); ++i)
      given.push_back(is_cache(graph.inputs()[i].name) ? filled_up(inputs[i]) : inputs[i]);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (is_cache(graph.outputs()[i].name)) expected[i] = filled_up(expected[i]);
    }
    EXPECT_TRUE(is_close(evaluate(placed, given), expected)) << length << " tokens in\n"
                                                             << print_graph(placed);
  }
  return placed;
}

std::optional<CachedAttention> attention_in(const Graph& graph) {
  for (const Node* node : graph.sorted()) {
    if (node->is<CachedAttention>()) return node->attrs<CachedAttention>();
  }
  return std::nullopt;
}

TEST(InPlace, AnAttentionWritesBothCaches) {
  const Graph placed = checked_in_place(with_plain_keys(R"(
    %bias = broadcast[[1, 4, 1, P + 1]](reshape[[1, 1, 1, P + 1]](cast[f32](iota[P + 1])))
    output y = attention[0.5](%q, %all_keys, %all_values, %bias)
  )"));
  for (const Port& output : placed.outputs())
    EXPECT_EQ(output.value.producer<CachedAttention>() != nullptr, is_cache(output.name)) << output.name;
}

/// `turn` defines %X_turned from %X, and from its halves %X_low and %X_high.
Graph with_turns(const std::string& turn) {
  std::string text = "input %cos: f32[6]\n input %sin: f32[6]\n input %c: f32[3]\n input %s: f32[3]\n";
  for (const auto& [name, heads] : {std::pair("q", "4"), std::pair("k", "2")}) {
    const std::string lines = format(R"(
      %X_low = slice[sizes=[1, {0}, 1, 3]](%X)
      %X_high = slice[[0, 0, 0, 3], [1, {0}, 1, 3]](%X)
      %X_turned = {1}
    )",
                                     heads, turn);
    text += std::regex_replace(lines, std::regex("X"), name);
  }
  return step(text + R"(
    %all_keys = concat[2](%keys, %k_turned)
    output keys = %all_keys
    output y = attention[0.5](%q_turned, %all_keys, %all_values)
  )");
}

TEST(InPlace, TheAttentionTakesOverRotaryEmbeddingsAndNothingLikeThem) {
  const std::pair<std::string, bool> turns[] = {
      {"add(mul(%X, %cos), mul(concat[3](neg(%X_high), %X_low), %sin))", true},
      {"add(mul(concat[3](neg(%X_high), %X_low), %sin), mul(%cos, %X))", true},
      {"concat[3](sub(mul(%X_low, %c), mul(%X_high, %s)), add(mul(%X_low, %s), mul(%X_high, %c)))", true},
      {"add(mul(%X, %cos), mul(concat[3](%X_high, %X_low), %sin))", false},
      {"add(mul(%X, %cos), mul(concat[3](neg(%X_low), %X_high), %sin))", false},
      {"concat[3](sub(mul(%X_low, %c), mul(%X_high, %s)), add(mul(%X_high, %s), mul(%X_low, %c)))", false},
  };
  for (const auto& [turn, is_rotary] : turns)
    EXPECT_EQ(attention_in(checked_in_place(with_turns(turn)))
                  .value_or(CachedAttention{.rotary = !is_rotary})
                  .rotary,
              is_rotary)
        << turn;
}

TEST(InPlace, HeadsAndTheirHalvesMayBeCutFromOneProjection) {
  for (const int first_high : {4, 3}) {
    const std::string text = format(R"(
      input %all: f32[1, 6, 1, 6]
      input %cos: f32[6]
      input %sin: f32[6]
      %q_swapped = concat[3](neg(slice[[0, 0, 0, 3], [1, 4, 1, 3]](%all)), slice[sizes=[1, 4, 1, 3]](%all))
      %k_swapped = concat[3](neg(slice[[0, {}, 0, 3], [1, 2, 1, 3]](%all)), slice[[0, 4, 0, 0], [1, 2, 1, 3]](%all))
      %q_turned = add(mul(slice[sizes=[1, 4, 1, 6]](%all), %cos), mul(%q_swapped, %sin))
      %k_turned = add(mul(slice[[0, 4, 0, 0], [1, 2, 1, 6]](%all), %cos), mul(%k_swapped, %sin))
      %all_keys = concat[2](%keys, %k_turned)
      output keys = %all_keys
      output y = attention[0.5](%q_turned, %all_keys, %all_values)
    )",
                                    first_high);
    const bool is_rotary = first_high == 4;
    EXPECT_EQ(
        attention_in(checked_in_place(step(text))).value_or(CachedAttention{.rotary = !is_rotary}).rotary,
        is_rotary);
  }
}

TEST(InPlace, AnyPrimitiveMayWorkAlongThePast) {
  for (const std::string_view result : {
           "cast[f32](dim_value[floor_div(3 - P, 2) + min(P, 3)*max(P, 2)])",
           "reduce[mean, [2]](%all_keys)",
           "reduce[max, [1, 2]](neg(abs(%all_keys)))",
           "reduce[min, [2]](less(%all_keys, 9))",
           "reduce[max, [0]](less(dim_value[P], iota[P + 1]))",
           "reduce[prod, [2]](%keys)",
           "arg_reduce[max, 2](%all_keys)",
           "reduce[sum, [2]](scan[2](%all_keys))",
           "slice[[0, 0, P - 1, 0], [1, 2, 2, 6]](%all_keys)",
           "reduce[sum, [2]](scan[2](slice[[0, 0, P, 1], [1, 2, P + 1, 4], [1, 1, -1, 1]](%all_keys)))",
           "reduce[sum, [2]](scan[2](concat[2](%k, %keys, %all_values, %v)))",
           "reduce[sum, [2]](scan[2](pad[[0, 0, P, 1], [0, 0, 2, 0]](%keys, f32[]{3})))",
           "reduce[sum, [0]](scan[0](reshape[[12*P + 12]](%all_keys)))",
           "reduce[sum, [0]](reshape[[P + 1, 12]](%all_keys))",
           "gather[2](%all_keys, i64[3]{0, -1, -2})",
           "reduce[sum, [0]](gather(f32[9]{random 1}, sub(mul(sub(iota[P], dim_value[P]), 2), -7)))",
           "reduce[sum, [2]](scatter[sum, 2](%all_keys, sub(dim_value[P], iota[P]), %values))",
           "matmul(transpose[[0, 1, 3, 2]](%all_keys), softmax[2](%all_values))",
           "attention[0.5](%q, %keys, %values)",
       }) {
    SCOPED_TRACE(result);
    checked_in_place(with_plain_keys(format("output y = {}", result)));
  }
}

TEST(InPlace, TheHostChecksWhatLimitsThePast) {
  std::vector<Guard> limits;
  const Graph placed =
      with_caches_in_place(with_plain_keys("output y = gather(f32[20, 3]{random 1}, dim_value[P])"), limits);
  ASSERT_EQ(limits.size(), 1);
  EXPECT_EQ(limits[0].margin, 19 - past_length());
  EXPECT_TRUE(placed.guards().empty());
}

TEST(InPlace, WhatCannotBePaddedIsRefused) {
  const auto place = [](const std::string& statements) {
    std::vector<Guard> limits;
    with_caches_in_place(with_plain_keys(statements), limits);
  };
  EXPECT_TRUE(fails_with("(top_k) works along the past", [&] { place("output y = top_k[1](iota[P])"); }));
  EXPECT_TRUE(fails_with("does not grow with the past",
                         [&] { place("output y = reduce[sum, [0]](iota[max(20 - P, 0)])"); }));
}

}  // namespace
}  // namespace ferrule::decode
