// Layers of 8 bits, from the graph to the device: as they arrive quantised, and as a calibration makes them.
#include <algorithm>
#include <cmath>

#include "harness.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "support/compare.hpp"
#include "support/inputs.hpp"
#include "support/quantized_layer.hpp"

namespace ferrule {
namespace {

class Quantized : public testing::TestWithParam<TargetKind> {
 protected:
  void SetUp() override {
    if (const auto reason = why_unavailable(GetParam())) GTEST_SKIP() << *reason;
  }

  static bool has_wgmma() {
    return std::ranges::count(open_target(GetParam())->solvers(), "wgmma", &Solver::name) > 0;
  }
};

int64_t contractions_of(const Program& program, DType operands) {
  return std::ranges::count_if(program.plan().steps, [&](const Step& step) {
    const ConvProblem* conv = conv_in(step.problem);
    return is_contraction(step.problem) && (conv ? conv->x : product_in(step.problem)->a).dtype == operands;
  });
}

TEST_P(Quantized, RandomLayersAreExact) {
  if (GetParam() != TargetKind::Cpu && !has_wgmma()) GTEST_SKIP() << "needs sm_90";
  for (int seed = 0; seed < seed_count(GetParam() == TargetKind::Emulated ? 4 : 40) && !HasFailure();
       ++seed) {
    Dice dice(1000 + seed);
    const std::string text = random_quantized_layer(dice, 16).text;
    SCOPED_TRACE(text);
    const Graph graph = parse_graph(text);
    const auto program = compile(graph.clone(), {.target = GetParam()});
    EXPECT_EQ(contractions_of(*program, DType::F32), 0);
    Context context(program);
    expect_reference_results(context, graph, random_inputs(graph), std::nullopt);
  }
}

constexpr std::string_view network = R"(
  input %image: f32[2, 10, 10, 16]
  %stem = relu(conv[[1, 1], [1, 1], [1, 1], [1, 1]](%image, f32[32, 3, 3, 16]{random 1 in [-0.1, 0.1]}))
  %pooled = window_reduce[max, [2, 2], [2, 2]](%stem)
  %inner = relu(add(conv(%pooled, f32[32, 1, 1, 32]{random 2 in [-0.2, 0.2]}), f32[32]{random 3}))
  %sum = relu(add(conv[[1, 1], [1, 1], [1, 1], [1, 1]](%inner, f32[32, 3, 3, 32]{random 4 in [-0.1, 0.1]}), %pooled))
  output y = matmul(reshape[[50, 32]](%sum), f32[32, 24]{random 5}))";

Calibration largest_ranges(const Graph& graph, const Tensors& inputs) {
  Graph observed = graph.clone();
  const std::vector<Port> operands = quantizable_operands(observed);
  for (const Port& operand : operands) observed.add_output("seen " + operand.name, operand.value);
  const Tensors seen = evaluate(observed, inputs);
  Calibration calibration;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto [low, high] = std::ranges::minmax(seen[graph.outputs().size() + i].to_reals());
    calibration.ranges[operands[i].name] = {std::min(static_cast<float>(low), 0.0F),
                                            static_cast<float>(high)};
  }
  return calibration;
}

/// Relative to the root mean square of `expected`.
double rms_error(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> got = actual.to_reals(), wanted = expected.to_reals();
  double error = 0, size = 0;
  for (size_t i = 0; i < got.size(); ++i)
    error += std::pow(got[i] - wanted[i], 2), size += std::pow(wanted[i], 2);
  return std::sqrt(error / size);
}

TEST_P(Quantized, ACalibratedNetworkStaysIn8Bits) {
  const Graph graph = parse_graph(network);
  const Tensors inputs = random_inputs(graph);
  const Tensor exact = evaluate(graph, inputs)[0];
  for (const DType type : {DType::I8, DType::F8E4M3FN}) {
    SCOPED_TRACE(name_of(type));
    CompileOptions options = {.target = TargetKind::Ref,
                              .fast_math = true,
                              .low_precision = {.contractions = type},
                              .calibration = largest_ranges(graph, inputs)};
    const Tensor in_floats = Context(compile(graph.clone(), options)).run(inputs)[0].copy();
    options.target = GetParam();
    const auto program = compile(graph.clone(), options);
    const Tensor actual = Context(program).run(inputs)[0].copy();

    // Eight operands are rounded, each by about 0.6% in int8 and 2.7% in fp8.
    const double cost = rms_error(in_floats, exact);
    EXPECT_GT(cost, 1e-3);
    EXPECT_LT(cost, type == DType::I8 ? 0.02 : 0.08);
    if (GetParam() == TargetKind::Cpu ? is_float(type) : !has_wgmma()) {
      EXPECT_LT(rms_error(actual, exact), 1.5 * cost);
      continue;
    }
    // The card's short sums of fp8 move some results across a rounding, and later layers spread that.
    if (!is_float(type)) {
      EXPECT_LT(rms_error(actual, in_floats), cost / 4);
    }
    EXPECT_LT(rms_error(actual, exact), 1.1 * cost);
    EXPECT_EQ(contractions_of(*program, is_float(type) ? type : DType::U8), 4);
    // Besides those, the image is quantised and padded, and the pool runs. In fp8 the residual stays wide.
    EXPECT_EQ(program->plan().steps.size(), 6);
  }
}

TEST_P(Quantized, ALayersSumsInFp8LoseLittleBesideItsRounding) {
  const Graph graph = parse_graph(R"(
    input %x: f32[2, 5, 5, 32]
    output y = conv[[1, 1], [1, 1], [1, 1], [1, 1]](%x, f32[32, 3, 3, 32]{random 4 in [-0.1, 0.1]}))");
  const Tensors inputs = random_inputs(graph);
  const auto result_on = [&](TargetKind target) {
    const CompileOptions options = {.target = target,
                                    .fast_math = true,
                                    .low_precision = {.contractions = DType::F8E4M3FN},
                                    .calibration = largest_ranges(graph, inputs)};
    return Context(compile(graph.clone(), options)).run(inputs)[0].copy();
  };
  const Tensor in_floats = result_on(TargetKind::Ref);
  EXPECT_LT(rms_error(result_on(GetParam()), in_floats),
            rms_error(in_floats, evaluate(graph, inputs)[0]) / 20);
}

INSTANTIATE_TEST_SUITE_P(Cpu, Quantized, testing::Values(TargetKind::Cpu));
INSTANTIATE_TEST_SUITE_P(Emulated, Quantized, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, Quantized, testing::Values(TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
