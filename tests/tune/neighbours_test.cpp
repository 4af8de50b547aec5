// Steps that do a contraction's work and a neighbour's give what the two would, at sizes that leave every
// tile and chunk partial.
#include <gtest/gtest.h>

#include <algorithm>

#include "api/compile.hpp"
#include "on_target.hpp"
#include "ops/text.hpp"
#include "runtime/model_cache.hpp"
#include "support/coded_weights.hpp"
#include "whole_graph.hpp"

namespace ferrule {
namespace {

/// Takes every pair that it can, whether that pays or not, and in one tiling.
struct EagerSolver final : Solver {
  EagerSolver(const Solver& solver, std::string tiling) : solver(solver), tiling(std::move(tiling)) {}

  std::string_view name() const override { return solver.name(); }
  std::optional<std::string> refusal(const Problem& p) const override { return solver.refusal(p); }
  bool is_last_resort(const Problem& p) const override { return !pair_in(p) && solver.is_last_resort(p); }
  double estimate_ms(const Problem& p) const override { return solver.estimate_ms(p); }
  std::unique_ptr<Kernel> build(const Problem& p, const std::string& configuration) const override {
    return solver.build(p, pair_in(p) ? tiling : configuration);
  }

  const Solver& solver;
  std::string tiling;
};

struct EagerTarget final : Target {
  EagerTarget(Target& target, const std::string& tiling) : target(target) {
    for (const auto& solver : target.solvers())
      eager.push_back(std::make_unique<EagerSolver>(*solver, tiling));
  }

  std::string_view name() const override { return target.name(); }
  Device& device() const override { return target.device(); }
  std::span<const std::unique_ptr<Solver>> solvers() const override { return eager; }
  void finish_builds() override { target.finish_builds(); }

  Target& target;
  std::vector<std::unique_ptr<Solver>> eager;
};

class Neighbours : public OnTarget {
 protected:
  void SetUp() override {
    OnTarget::SetUp();
    if (!IsSkipped() && !has_wgmma()) GTEST_SKIP() << "needs sm_90";
  }

  std::shared_ptr<const Program> compiled(const Graph& graph, const std::string& tiling = "") const {
    return compile(graph.clone(), {.target = GetParam()}, std::make_shared<EagerTarget>(*target_, tiling),
                   std::make_shared<ModelCache>(), {});
  }

  template <class Work>
  void check(const std::string& text, const std::string& tiling = "") const {
    SCOPED_TRACE(text + "\n" + tiling);
    const Graph graph = parse_graph(text);
    Context context(compiled(graph, tiling));
    const auto& steps = context.program().plan().steps;
    ASSERT_EQ(steps.size(), 1);
    ASSERT_TRUE(steps[0].problem.as<Work>());
    expect_right_and_steady(context, graph, repeats());
  }
};

std::string separable(std::string_view type, int images, int channels, int filters, int taps, int pad) {
  return format(R"(
    input %x: {0}[{1}, 11, 13, {2}]
    %filtered = conv[groups={2}, pad_before=[{5}, {5}], pad_after=[{5}, {5}]](%x, {0}[{2}, {4}, {4}, 1]{{random 1}})
    %between = min(relu(add(%filtered, {0}[{2}]{{random 2}})), 6)
    output y = add(conv(%between, {0}[{3}, 1, 1, {2}]{{random 3}}), {0}[{3}]{{random 4}}))",
                type, images, channels, filters, taps, pad);
}

TEST_P(Neighbours, ADepthwiseConvolutionFeedsAProduct) {
  check<SeparableProblem>(separable("f16", 5, 200, 72, 3, 1), "128x96, shifts 3x3, pairs");
  check<SeparableProblem>(separable("f32", 9, 84, 40, 5, 2), "64x48 alone, shifts 5x5");
  check<SeparableProblem>(separable("bf16", 2, 136, 32, 7, 1), "64x32 alone, shifts 7x7, split 2");
}

std::string bottleneck(std::string_view type, int images, int wide, int narrow) {
  return format(R"(
    input %x: {0}[{1}, 7, 9, 40]
    input %residual: {0}[{1}, 7, 9, {2}]
    %wide = relu(add(add(conv(%x, {0}[{2}, 1, 1, 40]{{random 1}}), {0}[{2}]{{random 2}}), %residual))
    output wide = %wide
    output narrow = relu(add(conv(%wide, {0}[{3}, 1, 1, {2}]{{random 3}}), {0}[{3}]{{random 4}})))",
                type, images, wide, narrow);
}

TEST_P(Neighbours, ABottleneckTakesTheResidualFromRegisters) {
  check<BottleneckProblem>(bottleneck("f16", 13, 256, 64), "64x256 in turns");
  check<BottleneckProblem>(bottleneck("f32", 11, 128, 96), "128x128");
}

TEST_P(Neighbours, ANormIsMadeByTheProductOfOneRow) {
  check<PreparedProductProblem>(R"(
    input %x: f16[1, 2104]
    %normal = mul(normalize[[1], 1e-5, false](%x), f16[2104]{random 1})
    %both = matmul(%normal, f16[2104, 128]{random 2 in [-0.1, 0.1]})
    output y = mul(silu(slice[sizes=[1, 64]](%both)), slice[[0, 64], [1, 64]](%both)))");
  check<PreparedProductProblem>(format(R"(
    input %x: f16[1, 96]
    %normal = add(mul(normalize[[1], 1e-5, true](%x), f16[96]{{random 1}}), f16[96]{{random 2}})
    output y = matmul(%normal, {}))",
                                       CodedMatrix{.dtype = "f16"}.text()));
}

TEST_P(Neighbours, ANormWithAnotherReaderIsStored) {
  const Graph graph = parse_graph(R"(
    input %x: f16[1, 64]
    %normal = normalize[[1], 1e-5, false](%x)
    output normal = %normal
    output y = matmul(%normal, f16[64, 32]{random 1}))");
  EXPECT_EQ(compiled(graph)->plan().steps.size(), 2);
}

INSTANTIATE_TEST_SUITE_P(Emulated, Neighbours, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, Neighbours, testing::Values(TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
