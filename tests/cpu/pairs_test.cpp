// The paired micro-kernel adds activations to weights, so these cases make their sizes differ. They use it
// with every instruction set that has it, whether or not this processor gains by that.
#include <algorithm>
#include <cmath>

#include "harness.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "target/cpu/simd/simd.hpp"

namespace ferrule {
namespace {

std::span<const cpu::Simd> with_pairs() {
  static const auto sets = [] {
    std::vector all(cpu::supported_simd().begin(), cpu::supported_simd().end());
    for (cpu::Simd& simd : all) simd.gains_by_pairs = simd.pairing != nullptr;
    return all;
  }();
  return sets;
}

constexpr std::string_view rivals = "onednn,ConvImplicitGemmOneDnn,ConvWinogradPanels";

void check(const std::string& text, std::string_view solver = "gemm") {
  expect_matches_reference(
      text, {.solver = solver, .without = rivals, .fast_math = true, .instruction_sets = with_pairs()});
}

/// Each result's error as a share of the sum of its terms' magnitudes, which is what a plain sum bounds.
double worst_error(const std::string& x, const std::string& weights) {
  const std::string operands = format("input %given: f32[9, 200]\n%x = {}\n%w = {}\n", x, weights);
  const std::string text = operands + "output y = matmul(%x, %w)";
  const Graph graph = parse_graph(text + "\noutput terms = matmul(abs(%x), abs(%w))");
  const Tensors inputs = random_inputs(graph, {}), expected = evaluate(graph, inputs);
  double worst = 0;
  for (const cpu::Simd& simd : with_pairs()) {
    const Tensor actual = run_on_cpu(text, inputs, rivals, simd)->run(inputs)[0];
    for (int64_t i = 0; i < actual.size(); ++i) {
      const double error = std::abs(actual.data<float>()[i] - expected[0].data<float>()[i]);
      if (error != 0)
        worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error / expected[1].data<float>()[i]);
    }
  }
  return worst;
}

constexpr double few_roundings = 1e-6;
constexpr const char* dense = "f32[200, 100]{random 1}";

TEST(Pairs, AreUsedUnderFastMathWhereTheProcessorGains) {
  const std::string text = "input %x: f32[4, 96]\noutput y = matmul(%x, f32[96, 96]{random 1})";
  for (const auto sets : {cpu::supported_simd(), with_pairs()}) {
    for (const cpu::Simd& simd : sets) {
      const auto context = run_on_cpu(text, random_inputs(parse_graph(text), {}), rivals, simd);
      EXPECT_EQ(context->steps()[0].launch->detail().find("paired") != std::string::npos,
                simd.gains_by_pairs);
    }
  }
}

TEST(Pairs, SizesAroundTheTilesThePeriodsAndThePieces) {
  constexpr int sizes[][3] = {{1, 96, 96},     {7, 97, 113},   {19, 146, 129}, {150, 401, 175},
                              {11, 1000, 128}, {293, 99, 104}, {3, 1541, 96}};
  for (const auto [m, k, n] : sizes) {
    check(format(R"(input %x: f32[{0}, {1}]
                    input %r: f32[{0}, {2}]
                    output y = relu(add(add(matmul(relu(%x), f32[{1}, {2}]{{random 1}}), f32[{2}]{{random 2}}), %r)))",
                 m, k, n));
  }
}

TEST(Pairs, PatchesAndRowsThatAreMadeOnTheWay) {
  check(R"(input %x: f32[2, 9, 7, 13]
           %wide = conv[[2, 2], pad_before=[1, 1]](%x, f32[100, 3, 3, 13]{random 1})
           output y = conv(relu(mul(%wide, f32[100]{random 2})), f32[97, 1, 1, 100]{random 3})
           output wide = %wide)",
        "ConvImplicitGemmPanels");
  check(R"(input %x: f32[1, 40, 40, 100]
           output y = conv(relu(conv[groups=100](%x, f32[100, 3, 3, 1]{random 1})), f32[97, 1, 1, 100]{random 2}))",
        "separable");
}

TEST(Pairs, RowsColumnsAndFeaturesOfAnySize) {
  EXPECT_LT(worst_error("mul(%given, exp(f32[9, 1]{random 2 in [-70, 70]}))", dense), few_roundings);
  EXPECT_LT(worst_error("%given", format("mul({}, exp(f32[100]{{random 2 in [-70, 70]}}))", dense)),
            few_roundings);
  const std::string unit = "{random 2 in [-30, 30]}";
  EXPECT_LT(worst_error(format("mul(%given, exp(f32[200]{}))", unit),
                        format("div({}, exp(f32[200, 1]{}))", dense, unit)),
            few_roundings);
  EXPECT_LT(worst_error("add(%given, 100)", format("add({}, 100)", dense)), few_roundings);
}

TEST(Pairs, ZerosStayExact) {
  const auto some = [](std::string_view shape) { return format("relu(sign(f32[{}]{{random 2}}))", shape); };
  EXPECT_LT(worst_error(format("mul(%given, {})", some("9, 1")), dense), few_roundings);
  EXPECT_LT(worst_error("%given", format("mul({}, {})", dense, some("100"))), few_roundings);
  EXPECT_LT(worst_error("%given", format("mul({}, {})", dense, some("200, 1"))), few_roundings);
  EXPECT_EQ(worst_error("%given", "f32[200, 100]{0}"), 0);
}

TEST(Pairs, SparseOrUnevenWeightsAreMultipliedPlainly) {
  const std::string wild = "mul(%given, exp(f32[9, 200]{random 2 in [-20, 20]}))";
  EXPECT_LT(worst_error(wild, format("relu(sub({}, 0.9))", dense)), few_roundings);
  EXPECT_LT(worst_error(wild, "exp(f32[200, 100]{random 1 in [-20, 20]})"), few_roundings);
}

TEST(Pairs, ANanSpoilsOnlyItsRow) {
  check(R"(input %x: f32[6, 100]
           output y = matmul(mul(%x, sqrt(f32[6, 1]{1, -1, 1, 1, -1, 1})), f32[100, 100]{random 1}))");
}

}  // namespace
}  // namespace ferrule
