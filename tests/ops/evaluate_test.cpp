#include "gives.hpp"
#include "support/errors.hpp"

namespace ferrule {
namespace {

constexpr std::string_view six = "i32[2, 3]{1, 2, 3, 4, 5, 6}";

TEST(Evaluate, Movement) {
  expect_gives(format("transpose[[1, 0]]({})", six), "i32[3, 2]{1, 4, 2, 5, 3, 6}");
  expect_gives(format("slice[[1, 2], [2, 2], [-1, -2]]({})", six), "i32[2, 2]{6, 4, 3, 1}");
  expect_gives(format("slice[[1, 1], [1, 1], [9223372036854775807, 1]]({})", six), "i32[1, 1]{5}");
  expect_gives(format("pad[[0, 1], [1, 0]]({}, 9)", six), "i32[3, 4]{9, 1, 2, 3, 9, 4, 5, 6, 9, 9, 9, 9}");
  expect_gives(format("concat[1]({}, i32[2, 0]{{}}, i32[2, 1]{{7, 8}})", six),
               "i32[2, 4]{1, 2, 3, 7, 4, 5, 6, 8}");
  expect_gives("broadcast[[2, 2, 2]](u8[1, 2, 1]{1, 2})", "u8[2, 2, 2]{1, 1, 2, 2, 1, 1, 2, 2}");
  expect_gives("pad[[1], [1]](f16[0]{}, 2)", "f16[2]{2}");
  expect_gives("pad(transpose(slice(broadcast(f32[]{3}))), 0)", "f32[]{3}");
  expect_gives("iota[3]", "i64[3]{0, 1, 2}");
}

TEST(Evaluate, Gather) {
  expect_gives(format("gather[1]({}, i8[1, 2]{{-1, 0}})", six), "i32[2, 1, 2]{3, 1, 6, 4}");
  expect_gives(format("gather[0]({}, i64[]{{1}})", six), "i32[3]{4, 5, 6}");
  expect_gives(format("gather[0]({}, i64[2]{{1, -2}}, u8[2]{{0, 2}})", six), "i32[2]{4, 3}");
  expect_gives(format("gather[1]({}, i64[0]{{}})", six), "i32[2, 0]{}");
}

TEST(Evaluate, AnIndexOutOfRangeNamesTheNode) {
  for (std::string_view index : {"i64[]{3}", "i32[]{-4}", "u64[]{18446744073709551615}"}) {
    const auto run = [&] { value_of(format("gather[1]({}, {})  # \"pick\"", six, index)); };
    EXPECT_TRUE(fails_with<RunError>("node \"pick\": index ", run));
    EXPECT_TRUE(fails_with<RunError>("is out of range for an axis of size 3", run));
  }
}

TEST(Evaluate, Reductions) {
  expect_gives(format("reduce[sum, [0]]({})", six), "i32[1, 3]{5, 7, 9}");
  expect_gives(format("reduce[prod, [1]]({})", six), "i32[2, 1]{6, 120}");
  expect_gives(format("reduce[mean, [0, 1]](neg({}))", six), "i32[1, 1]{-3}");
  expect_gives("reduce[max, [0, 2]](i8[2, 2, 2]{-1, -2, -3, -4, -5, 0, -7, -8})", "i8[1, 2, 1]{0, -3}");
  expect_gives("reduce[min, [1]](f32[2, 3]{1, nan, 0, 3, 2, 4})", "f32[2, 1]{nan, 2}");
  expect_gives("reduce[min, [0]](u64[2]{18446744073709551615, 5})", "u64[1]{5}");
  expect_gives("reduce[sum, [0]](f16[4096]{1})", "f16[1]{4096}");
  expect_gives(format("scan[0]({})", six), "i32[2, 3]{1, 2, 3, 5, 7, 9}");
  expect_gives(format("scan[1]({})", six), "i32[2, 3]{1, 3, 6, 4, 9, 15}");
  expect_gives(format("scan[1, prod]({})", six), "i32[2, 3]{1, 2, 6, 4, 20, 120}");
  expect_gives("scan[0, log_sum_exp](f32[4]{-inf, -1000, 1000, inf})", "f32[4]{-inf, -1000, 1000, inf}");
}

TEST(Evaluate, TopKIsStableAndPutsNanHighest) {
  expect_gives("top_k[5](f32[6]{0, nan, -1, -0.0, inf, 0})", "i64[5]{1, 4, 0, 3, 5}");
  expect_gives("top_k[3, false](f32[6]{0, nan, -1, -0.0, inf, 0})", "i64[3]{2, 0, 3}");
  expect_gives("top_k[2](u64[3]{1, 18446744073709551615, 2})", "i64[2]{1, 2}");
  expect_gives("top_k[3](mod(iota[3000], 1000))", "i64[3]{999, 1999, 2999}");
}

TEST(Evaluate, ScatterAppliesUpdatesInOrderAndDropsStrays) {
  const std::string operands = "(i32[3]{1, 2, 3}, i64[5]{2, 0, 2, -1, 3}, i32[5]{10, 20, 30, 40, 50})";
  expect_gives("scatter[replace]" + operands, "i32[3]{20, 2, 30}");
  expect_gives("scatter[sum]" + operands, "i32[3]{21, 2, 43}");
  expect_gives("scatter[sum](f16[1]{0}, i64[4096]{0}, f16[4096]{1})", "f16[1]{4096}");
}

TEST(Evaluate, ReductionsOfNothing) {
  expect_gives("reduce[sum, [0]](f32[0]{})", "f32[1]{0}");
  expect_gives("reduce[prod, [0]](f32[0]{})", "f32[1]{1}");
  expect_gives("reduce[mean, [0]](f32[0]{})", "f32[1]{nan}");
  expect_gives("reduce[mean, [0]](i32[0]{})", "i32[1]{0}");
  expect_gives("reduce[max, [0]](f16[0]{})", "f16[1]{-inf}");
  expect_gives("reduce[max, [0]](i64[0]{})", "i64[1]{-9223372036854775808}");
  expect_gives("reduce[min, [0]](u64[0]{})", "u64[1]{18446744073709551615}");
  expect_gives("reduce[max, [0]](bool[0]{})", "bool[1]{0}");
  expect_gives("reduce[min, [0]](bool[0]{})", "bool[1]{1}");
}

TEST(Evaluate, Pooling) {
  expect_gives("window_reduce[max, [2], [2], pad_before=[1]](f32[1, 3, 1]{-1, -3, -2})",
               "f32[1, 2, 1]{-1, -2}");
  expect_gives("window_reduce[mean, [2], pad_after=[1]](f32[1, 2, 2]{1, 2, 3, 4})",
               "f32[1, 2, 2]{2, 3, 1.5, 2}");
  expect_gives("window_reduce[sum, [2, 2], dilations=[1, 2]](i32[1, 2, 3, 1]{1, 2, 3, 4, 5, 6})",
               "i32[1, 1, 1, 1]{14}");
}

TEST(Evaluate, Contractions) {
  expect_gives(format("matmul({}, i32[3, 2]{{1, 0, 0, 1, 2, -1}})", six), "i32[2, 2]{7, -1, 16, -1}");
  expect_gives("matmul(f32[2, 1, 2]{1, 2, 3, 4}, f32[2, 2, 1]{5, 6, 7, 8})", "f32[2, 1, 1]{17, 53}");
  expect_gives("matmul(f32[2, 0]{}, f32[0, 1]{})", "f32[2, 1]{0}");
  expect_gives("matmul(i64[1, 1]{9007199254740993}, i64[1, 1]{3})", "i64[1, 1]{27021597764222979}");
  expect_gives("conv[[2], pad_before=[1]](f32[1, 3, 1]{1, 2, 3}, f32[1, 2, 1]{10, 1})",
               "f32[1, 2, 1]{1, 23}");
  expect_gives("conv[dilations=[2], groups=2](f32[1, 3, 2]{1, 2, 3, 4, 5, 6}, f32[2, 2, 1]{10, 1, 100, 1})",
               "f32[1, 1, 2]{15, 206}");
  expect_gives("conv_transpose[[2]](f32[1, 2, 1]{1, 2}, f32[1, 3, 1]{1, 10, 100})",
               "f32[1, 5, 1]{1, 10, 102, 20, 200}");
  expect_gives("conv_transpose[pad_before=[3], pad_after=[-2]](f32[1, 2, 1]{1, 2}, f32[1, 3, 1]{1, 10, 100})",
               "f32[1, 3, 1]{200, 0, 0}");
}

TEST(Evaluate, SoftmaxAndNorms) {
  expect_gives("softmax[1](add(log(f64[2, 2]{1, 3, 0, 1}), 1000))", "f64[2, 2]{0.25, 0.75, 0, 1}", 1e-12);
  expect_gives("softmax[0, true](f16[2]{60000, 60000})", "log(f16[2]{0.5})");
  expect_gives("normalize[[0], 0](f32[2]{10000001, 10000003})", "f32[2]{-1, 1}");
  expect_gives("normalize[[0], 3.5, false](f32[2]{3, 4})", "f32[2]{0.75, 1}");
}

TEST(Evaluate, ArgReduce) {
  expect_gives("arg_reduce[max, 1](f32[3, 3]{1, 3, 3, inf, nan, nan, -inf, -inf, -inf})",
               "i64[3, 1]{1, 1, 0}");
  expect_gives("arg_reduce[min, 0, true](u8[4]{2, 1, 1, 3})", "i64[1]{2}");
}

TEST(Evaluate, Attention) {
  const auto attend = [](std::string_view attributes, std::string_view bias) {
    return format(
        "attention[{}](f64[1, 2, 2, 1]{{0, 0, 2, 2}}, log(f64[1, 1, 2, 1]{{1, 3}}), f64[1, 1, 2, 1]{{4, "
        "8}}{})",
        attributes, bias);
  };
  constexpr std::string_view masks = ", f32[1, 2, 2, 2]{-inf, -inf, -inf, 0, 0, -inf, 0, 0}";
  expect_gives(attend("0.5", ""), "f64[1, 2, 2, 1]{6, 7, 6, 7}", 1e-14);
  expect_gives(attend("0.5, causal=true", ""), "f64[1, 2, 2, 1]{4, 4, 6, 7}", 1e-14);
  expect_gives(attend("0.5", masks), "f64[1, 2, 2, 1]{nan, 4, 8, 7}", 1e-14);
  expect_gives(attend("0.5, zero_masked_rows=true", masks), "f64[1, 2, 2, 1]{0, 4, 8, 7}", 1e-14);
  expect_gives("attention[causal=true](f32[1, 1, 1, 1]{0}, f32[1, 1, 2, 1]{1}, f32[1, 1, 2, 1]{4, 8})",
               "f32[1, 1, 1, 1]{6}");
}

TEST(Evaluate, SymbolsTakeTheInputsSizes) {
  const Graph graph = parse_graph(R"(
    input %x: i64[n]
    output y = add(slice[[n - 1], [ceil_div(n, 2)], [-2]](%x), dim_value[100 * n])
    output x = %x
  )");
  const Tensor x = value_of("iota[5]");
  EXPECT_TRUE(is_close(evaluate(graph, {x}), {value_of("i64[3]{504, 502, 500}"), x}));
}

}  // namespace
}  // namespace ferrule
