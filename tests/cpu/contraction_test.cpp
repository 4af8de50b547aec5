// Each case runs on our own micro-kernel, and then on oneDNN where the build has it and it has a kernel.
#include <algorithm>
#include <cmath>

#include "harness.hpp"
#include "target/cpu/cpu.hpp"

namespace ferrule {
namespace {

/// In `text`, T stands for the type.
std::string typed(std::string text, std::string_view dtype) {
  for (size_t at = text.find("T["); at != std::string::npos; at = text.find("T[")) text.replace(at, 1, dtype);
  return text;
}

constexpr std::string_view others = "onednn,ConvImplicitGemmOneDnn,ConvDirectDepthwise,ConvDirectNaive";
constexpr std::string_view own = "gemm,ConvImplicitGemmPanels";

void expect_matches(const std::string& text) {
  const bool is_conv = text.find("conv[") != std::string::npos;
  for (const std::string_view dtype : {"f32", "f16", "bf16"}) {
    expect_matches_reference(typed(text, dtype),
                             {.solver = is_conv ? "ConvImplicitGemmPanels" : "gemm", .without = others});
    expect_matches_reference(typed(text, dtype), {.solver = "", .without = own});
  }
}

TEST(MatMul, SizesAroundTheTilesAndBlocks) {
  constexpr int sizes[][3] = {{1, 500, 100}, {7, 2, 17}, {13, 33, 1}, {150, 400, 70}, {20, 64, 128}};
  for (const auto [m, k, n] : sizes) {
    const std::string a = format("input %a: T[{}, {}]\n", m, k);
    expect_matches(a + format("output y = matmul(%a, T[{}, {}]{{random 1}})", k, n));
    expect_matches(a + format("input %b: T[{}, {}]\noutput y = matmul(%a, %b)", k, n));
  }
}

TEST(MatMul, StridedAndBroadcastOperands) {
  expect_matches(R"(input %a: T[2, 30, 3, 20]
                    input %b: T[2, 70, 3, 20]
                    output y = matmul(transpose[[0, 2, 1, 3]](%a), transpose[[0, 2, 3, 1]](%b)))");
  expect_matches(R"(input %a: T[90, 40]
                    input %b: T[100, 50]
                    output y = matmul(transpose[[1, 0]](%a), slice[[99, 3], [90, 20], [-1, 2]](%b)))");
  expect_matches(R"(input %a: T[3, 2, 9, 20]
                    output y = matmul(%a, broadcast[[3, 2, 20, 33]](T[1, 2, 20, 33]{random 1})))");
}

TEST(MatMul, AnEmptySumIsZero) {
  expect_matches_reference(R"(symbol k in [0, 9]
                              input %a: f32[3, k]
                              input %b: f32[k, 5]
                              output y = add(matmul(%a, %b), 2))",
                           {.solver = "gemm", .sizes = {{"k", 0}}});
}

TEST(MatMul, Epilogues) {
  for (const std::string_view result :
       {"gelu(%y)", "gelu_tanh(%y)", "silu(%y)", "relu(add(%y, %r))", "tanh(mul(%y, 0.25))",
        "sub(mul(%y, T[70]{random 3}), %r)", "min(max(%y, -1), 1)", "max(min(%y, 0.5), 1)", "sub(%r, %y)"}) {
    expect_matches(format(R"(input %a: T[50, 16]
                             input %r: T[50, 70]
                             %y = add(matmul(%a, T[16, 70]{{random 1 in [-0.3, 0.3]}}), T[70]{{random 2 in [0, 1]}})
                             output y = {})",
                          result));
  }
}

TEST(Conv, Geometries) {
  constexpr std::string_view cases[][3] = {
      {"[2, 9, 11, 32]", "[70, 1, 1, 32]", "strides=[1, 1]"},
      {"[1, 9, 11, 32]", "[16, 1, 1, 32]", "strides=[2, 2]"},
      {"[1, 4, 4, 8]", "[16, 1, 1, 8]", "strides=[2, 2], pad_after=[3, 3]"},
      {"[2, 17, 15, 24]", "[40, 3, 3, 24]", "strides=[1, 1], pad_before=[1, 1], pad_after=[1, 1]"},
      {"[1, 30, 30, 3]", "[32, 7, 7, 3]", "strides=[2, 2], pad_before=[3, 3], pad_after=[3, 2]"},
      {"[1, 12, 12, 16]", "[24, 3, 2, 4]", "strides=[1, 2], dilations=[2, 3], pad_before=[2, 0], groups=4"},
      {"[2, 5, 5, 16]", "[24, 1, 1, 8]", "strides=[1, 1], groups=2"},
      {"[2, 9, 8, 83]", "[83, 5, 3, 1]", "strides=[2, 1], pad_before=[2, 1], pad_after=[2, 1], groups=83"},
      {"[1, 6, 6, 5]", "[10, 3, 3, 1]", "strides=[1, 1], groups=5"},
      {"[3, 50, 1]", "[8, 5, 1]", "strides=[3], pad_before=[6]"},
      {"[2, 5, 6, 7, 4]", "[9, 2, 3, 3, 4]", "strides=[1, 2, 1], pad_before=[1, 0, 1], pad_after=[0, 1, 1]"},
  };
  for (const auto& [x, w, window] : cases) {
    expect_matches(format("input %x: T{}\noutput y = conv[{}](%x, T{}{{random 1}})", x, window, w));
    expect_matches(format("input %x: T{}\ninput %w: T{}\noutput y = conv[{}](%x, %w)", x, w, window));
  }
}

std::string residual_block(std::string_view weights, int groups) {
  return format(R"(input %x: T[1, 10, 13, 32]
                   %y = conv[strides=[1, 1], pad_before=[1, 1], pad_after=[1, 1], groups={}](%x, T{}{{random 1 in [-0.1, 0.1]}})
                   output y = relu(add(add(%y, T[32]{{random 2}}), %x)))",
                groups, weights);
}

TEST(Conv, BiasResidualAndRelu) {
  expect_matches(residual_block("[32, 3, 3, 32]", 1));
  expect_matches(residual_block("[32, 3, 3, 16]", 2));
  expect_matches(residual_block("[32, 3, 3, 1]", 32));
}

TEST(Conv, AFusedReluKeepsANan) {
  const Tensor x = random_tensor(DType::F32, {1, 10, 13, 32}, 1);
  x.data<float>()[1234] = NAN;
  for (const std::string& text : {residual_block("[32, 3, 3, 32]", 1), residual_block("[32, 3, 3, 1]", 32)}) {
    expect_matches_reference(typed(text, "f32"), {.solver = "", .without = own, .inputs = {x}});
    expect_matches_reference(typed(text, "f32"),
                             {.solver = "ConvImplicitGemmPanels", .without = others, .inputs = {x}});
  }
}

TEST(Conv, WinogradRunsOnlyUnderFastMath) {
  constexpr std::string_view cases[][3] = {
      {"[1, 14, 14, 256]", "[32, 3, 3, 256]", "pad_before=[1, 1], pad_after=[1, 1]"},
      {"[3, 11, 17, 32]", "[80, 3, 3, 32]", "pad_before=[0, 2], pad_after=[0, 1]"},
      {"[1, 1, 130, 48]", "[32, 3, 3, 48]", "pad_before=[1, 0], pad_after=[1, 0]"},
  };
  for (const auto& [x, w, pads] : cases) {
    const std::string text =
        format("input %x: f32{}\noutput y = conv[strides=[1, 1], {}](%x, f32{}{{random 1}})", x, pads, w);
    expect_matches_reference(text, {.solver = "ConvWinogradPanels", .fast_math = true});
    expect_matches_reference(text, {.solver = "ConvImplicitGemmPanels", .without = others});
  }
  expect_matches_reference(typed(residual_block("[32, 3, 3, 32]", 1), "f32"),
                           {.solver = "ConvWinogradPanels", .fast_math = true});
}

TEST(Conv, OneDnnTakesPlainAndDepthwiseWindows) {
  if (std::ranges::count(make_cpu_target(1)->solvers(), "onednn", &Solver::name) == 0) {
    GTEST_SKIP() << "built without oneDNN";
  }
  expect_matches_reference(typed(residual_block("[32, 3, 3, 1]", 32), "f32"),
                           {.solver = "ConvImplicitGemmOneDnn"});
  expect_matches_reference(typed(residual_block("[32, 3, 3, 32]", 1), "f32"),
                           {.solver = "ConvImplicitGemmOneDnn"});
}

}  // namespace
}  // namespace ferrule
