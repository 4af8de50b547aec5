#include <array>
#include <cmath>

#include "harness.hpp"

namespace ferrule {
namespace {

TEST(Attention, SizesHeadGroupsAndCausality) {
  // Key heads, queries, keys, and the depths of keys and values.
  constexpr int sizes[][5] = {{4, 50, 50, 64, 64},
                              {2, 1, 131, 20, 70},
                              {1, 100, 7, 8, 3},
                              {2, 60, 150, 32, 16},
                              {2, 30, 1040, 8, 70}};
  for (const auto [heads, queries, keys, depth, value_depth] : sizes) {
    for (const std::string_view dtype : {"f32", "f16"}) {
      for (const bool causal : {false, true}) {
        expect_matches_reference(format(R"(input %q: {0}[2, 4, {2}, {4}]
                                           input %k: {0}[2, {1}, {3}, {4}]
                                           input %v: {0}[2, {1}, {3}, {5}]
                                           output y = attention[0.4, causal={6}](%q, %k, %v))",
                                        dtype, heads, queries, keys, depth, value_depth, causal),
                                 {.solver = "attention"});
      }
    }
  }
}

TEST(Attention, PackedOperandsAndBroadcastBiases) {
  for (const std::string_view bias : {"f32[2, 1, 1, 40]", "bf16[1, 3, 40, 40]", "f32[2, 3, 40, 1]"}) {
    expect_matches_reference(format(R"(input %x: bf16[2, 40, 9, 16]
                                       input %b: {}
                                       %t = transpose[[0, 2, 1, 3]](%x)
                                       output y = attention[0.5](slice[[0, 0, 0, 0], [2, 3, 40, 16]](%t),
                                                                 slice[[0, 3, 0, 0], [2, 3, 40, 16]](%t),
                                                                 slice[[0, 6, 0, 0], [2, 3, 40, 16]](%t),
                                                                 broadcast[[2, 3, 40, 40]](%b)))",
                                    bias),
                             {.solver = "attention"});
  }
}

TEST(Attention, WholeChunksOfKeysMayBeMaskedOrOutweighed) {
  const Tensor q = random_tensor(DType::F32, {1, 1, 4, 8}, 1),
               k = random_tensor(DType::F32, {1, 1, 1200, 8}, 2);
  const Tensor bias(DType::F32, {1, 1, 4, 1200});
  for (int key = 0; key < 1200; ++key) {
    const std::array<float, 4> of_queries = {key < 1100 ? -INFINITY : 0, key > 5 ? -INFINITY : 0,
                                             key > 600 ? 150.0F : 0, key == 3 ? NAN : 0};
    for (int query = 0; query < 4; ++query) bias.data<float>()[query * 1200 + key] = of_queries.at(query);
  }
  expect_matches_reference(R"(input %q: f32[1, 1, 4, 8]
                              input %k: f32[1, 1, 1200, 8]
                              input %b: f32[1, 1, 4, 1200]
                              output y = attention(%q, %k, %k, %b))",
                           {.solver = "attention", .inputs = {q, k, bias}});
}

TEST(Attention, FullyMaskedRows) {
  const Tensor x = random_tensor(DType::F32, {1, 1, 3, 8}, 1);
  const Tensor bias = Tensor::from_reals(
      DType::F32, {1, 1, 3, 3}, {0, -INFINITY, 1, -INFINITY, -INFINITY, -INFINITY, -3e38, -3e38, -3e38});
  for (const bool zero : {false, true}) {
    expect_matches_reference(format(R"(input %x: f32[1, 1, 3, 8]
                                       input %b: f32[1, 1, 3, 3]
                                       output y = attention[zero_masked_rows={}](%x, %x, %x, %b))",
                                    zero),
                             {.solver = "attention", .inputs = {x, bias}});
  }
}

}  // namespace
}  // namespace ferrule
