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

constexpr std::string_view others =
    "onednn,ConvImplicitGemmOneDnn,ConvDirectLines,ConvDirectDepthwise,ConvDirectNaive";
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
      {"[1, 3, 130, 48]", "[32, 3, 3, 48]", "pad_before=[1, 0], pad_after=[1, 0]"},
      {"[1, 11, 12, 270]", "[100, 3, 3, 270]", "pad_before=[1, 1], pad_after=[1, 1]"},
      {"[1, 30, 41, 16]", "[3, 3, 3, 16]", "pad_before=[1, 1], pad_after=[1, 1]"},
      {"[1, 13, 12, 48]", "[50, 5, 5, 48]", "pad_before=[2, 2], pad_after=[2, 1]"},
      {"[2, 9, 17, 80]", "[72, 1, 7, 80]", "pad_before=[0, 3], pad_after=[0, 3]"},
      {"[2, 17, 9, 80]", "[72, 7, 1, 80]", "pad_before=[3, 0], pad_after=[3, 0]"},
      {"[1, 8, 8, 300]", "[400, 1, 3, 300]", "pad_before=[0, 1], pad_after=[0, 1]"},
      {"[1, 8, 8, 96]", "[96, 3, 1, 96]", "pad_before=[1, 0], pad_after=[1, 0]"},
      {"[1, 14, 15, 96]", "[96, 3, 3, 3]", "pad_before=[1, 1], pad_after=[1, 1], groups=32"},
      {"[1, 12, 12, 72]", "[54, 3, 3, 24]", "groups=3"},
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

TEST(Conv, AnEpilogueMayReadAValueMoreThanOnce) {
  for (const std::string_view result :
       {"mul(%y, min(relu(add(mul(%y, 0.2), 0.5)), 1))", "where(less(%y, 0), mul(%y, %slopes), %y)",
        "mul(%y, tanh(log1p(exp(%y))))", "div(sub(%r, %y), add(mul(%y, %y), 1))", "sub(%y, relu(%y))",
        "add(mul(%y, %by_row), %by_item)", "add(%y, %by_place)", "cast[f16](where(%keep, %y, %r))"}) {
    for (const int columns : {1, 16, 23, 70}) {
      const std::string text = format(R"(input %a: f32[3, 15, 16]
           input %r: f32[3, 15, {0}]
           input %slopes: f32[{0}]
           input %by_row: f32[3, 15, 1]
           input %by_item: f32[3, 1, {0}]
           input %by_place: f32[15, {0}]
           input %keep: bool[3, 15, {0}]
           %y = conv(%a, f32[{0}, 1, 16]{{random 1 in [-0.3, 0.3]}})
           output y = {1})",
                                      columns, result);
      expect_matches_reference(text, {.solver = "ConvImplicitGemmPanels", .most_steps = 1});
    }
  }
}

TEST(Conv, DepthwiseLines) {
  constexpr std::string_view cases[][3] = {
      {"[2, 9, 18, 83]", "[83, 3, 3, 1]", "pad_before=[1, 1], pad_after=[1, 1], groups=83"},
      {"[1, 3, 4, 130]", "[130, 7, 7, 1]", "strides=[2, 2], pad_before=[3, 3], pad_after=[3, 3], groups=130"},
      {"[1, 12, 31, 5]", "[5, 2, 3, 1]",
       "strides=[1, 3], dilations=[4, 2], pad_before=[6, 7], pad_after=[0, 9], groups=5"},
      {"[3, 50, 32]", "[32, 5, 1]", "strides=[1], pad_before=[4], groups=32"},
  };
  for (const auto& [x, w, window] : cases) {
    for (const std::string_view activation : {"relu", "silu"}) {
      expect_matches_reference(
          format("input %x: f32{}\noutput y = {}(conv[{}](%x, f32{}{{random 1}}))", x, activation, window, w),
          {.solver = "ConvDirectLines"});
    }
  }
}

TEST(Conv, SlidingDepthwiseWindowsAtEveryEdge) {
  for (const int taps : {3, 5, 7}) {
    for (const int stride : {1, 2}) {
      // Padding past half the window is left to the general kernel.
      for (const auto& [before, after] :
           {std::pair{0, 0}, {taps / 2, taps / 2}, {0, taps / 2}, {taps / 2 + 1, 0}}) {
        expect_matches_reference(format(R"(input %x: f32[1, 3, {}, 133]
                      %d = conv[strides=[1, {}], pad_before=[1, {}], pad_after=[0, {}], groups=133](%x, f32[133, 3, {}, 1]{{random 1}})
                      output y = relu(add(%d, f32[133]{{random 2}})))",
                                        13 + before + stride, stride, before, after, taps),
                                 {.solver = "ConvDirectLines"});
      }
    }
  }
}

TEST(Conv, AnAveragePoolIsADepthwiseLayer) {
  expect_matches_reference(R"(input %x: f32[2, 23, 19, 70]
      output y = window_reduce[mean, [3, 3], [2, 1], [1, 2], [1, 2], [1, 2]](%x))",
                           {.solver = "ConvDirectLines"});
}

TEST(Conv, ADepthwiseLayerAndThePointwiseOneAfterItAreOneStep) {
  for (const int64_t items : {1, 3}) {
    expect_matches_reference(R"(input %x: f32[n, 15, 19, 70]
           %d = conv[pad_before=[1, 1], pad_after=[1, 1], groups=70](%x, f32[70, 3, 3, 1]{random 1})
           %p = conv(silu(add(%d, f32[70]{random 2})), f32[70, 1, 1, 70]{random 3 in [-0.2, 0.2]})
           output y = add(add(%p, f32[70]{random 4}), %x))",
                             {.solver = "separable", .sizes = {{"n", items}}, .most_steps = 1});
  }
}

TEST(Conv, ADenselyConnectedLayerNeedsNoStepForItsConcatOrItsNorm) {
  for (const bool fast_math : {false, true}) {
    expect_matches_reference(R"(input %x: f32[2, 13, 14, 32]
           %wide = conv[pad_before=[1, 1], pad_after=[1, 1]](%x, f32[44, 3, 3, 32]{random 1 in [-0.1, 0.1]})
           %each = conv[pad_before=[1, 1], pad_after=[1, 1], groups=32](%x, f32[32, 3, 3, 1]{random 2})
           %normal = relu(add(mul(concat[3](%wide, %each), f32[76]{random 3}), f32[76]{random 4}))
           output y = conv(%normal, f32[70, 1, 1, 76]{random 5})
           output strided = conv[[2, 2]](%normal, f32[9, 1, 1, 76]{random 6}))",
                             {.solver = "ConvImplicitGemmPanels", .fast_math = fast_math, .most_steps = 4});
  }
}

TEST(Conv, AnImageIsReadInItsPlanes) {
  for (const int pad : {0, 3}) {
    expect_matches(format(R"(input %x: T[2, 3, 20, 23]
           output y = conv[[2, 2], pad_before=[{0}, {0}], pad_after=[{0}, 1]](transpose[[0, 2, 3, 1]](%x), T[16, 7, 6, 3]{{random 1}}))",
                          pad));
  }
}

TEST(Conv, OneDnnTakesPlainAndDepthwiseWindows) {
  if (std::ranges::count(make_cpu_target(1)->solvers(), "onednn", &Solver::name) == 0) {
    GTEST_SKIP() << "built without oneDNN";
  }
  expect_matches_reference(typed(residual_block("[32, 3, 3, 1]", 32), "f32"),
                           {.solver = "ConvImplicitGemmOneDnn", .without = "ConvDirectLines"});
  expect_matches_reference(typed(residual_block("[32, 3, 3, 32]", 1), "f32"),
                           {.solver = "ConvImplicitGemmOneDnn"});
}

}  // namespace
}  // namespace ferrule
