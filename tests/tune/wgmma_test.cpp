// Each way of tiling gives the right result at every position, at sizes that leave every tile partial.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "api/compile.hpp"
#include "fuse/fuse.hpp"
#include "on_target.hpp"
#include "ops/text.hpp"
#include "problems.hpp"
#include "support/dice.hpp"
#include "tune/trial.hpp"

namespace ferrule {
namespace {

class Wgmma : public OnTarget {
 protected:
  void SetUp() override {
    OnTarget::SetUp();
    if (!IsSkipped() && !has_wgmma()) GTEST_SKIP() << "needs sm_90";
  }

  static bool is_emulated() { return GetParam() == TargetKind::Emulated; }

  const Solver& solver_for(const Problem& problem) const {
    return named(conv_in(problem) ? "ConvImplicitGemmWgmma" : "wgmma");
  }

  void check(const Problem& problem, const std::vector<std::string>& tilings) {
    SCOPED_TRACE(to_string(problem));
    const Solver& solver = solver_for(problem);
    ASSERT_EQ(solver.refusal(problem), std::nullopt);
    // In one batch.
    for (const std::string& tiling : tilings) solver.build(problem, tiling);
    Trial trial(problem, *target_);
    for (const std::string& tiling : tilings) {
      const Launch& launch = trial.prepare(solver, tiling);
      EXPECT_LE(trial.check(HUGE_VAL).worst, bound_for(trial.input(0).dtype(), launch.uses_tf32()))
          << launch.detail();
    }
  }

  Plan plan_of(std::string_view text) const { return fuse(parse_graph(text), *target_, true); }
};

Problem layer(const Geometry& geometry, DType dtype = DType::F16) {
  return with_bias_residual_relu(
      conv_problem(geometry, Direction::Forward, dtype, Layout::ChannelsLast, true));
}

Problem dense(int64_t rows, int64_t depth, int64_t columns, DType dtype = DType::F16) {
  Problem problem = product_problem(rows, depth, columns, dtype);
  problem.fast_math = true;
  return with_bias_residual_relu(std::move(problem));
}

TEST_P(Wgmma, EachCrewOfWarps) {
  check(dense(700, 320, 200), {"64x32 alone", "128x64 light", "128x192, pairs", "256x64", "64x128 in turns",
                               "128x64 in turns, pairs"});
}

TEST_P(Wgmma, RingsWrapWithinATileAndAcrossTiles) {
  check(dense(330, 64 * 49, 72), {"64x32 alone", "128x64 in turns, pairs"});
}

TEST_P(Wgmma, FourBlocksShareTheirWeights) {
  check(dense(150, 64 * 49, is_emulated() ? 72 : 1000), {"64x96 in turns, fours", "128x96, fours"});
}

TEST_P(Wgmma, SplitSums) {
  check(dense(70, 64 * 11, 40), {"64x32 alone, split 2", "64x32 alone, split 8", "128x64 light, split 4"});
  check(dense(5, 300, 20, DType::F32), {"64x16 alone, split 8"});
}

TEST_P(Wgmma, RowsThatAreNotAligned) {
  check(dense(67, 40, 45, DType::BF16), {""});
  check(dense(1, 8, 1, DType::F32), {""});
}

TEST_P(Wgmma, Windows) {
  const std::vector<std::string> ways = {"64x32 alone", "64x32 alone, shifts 1x3", "64x32 alone, shifts 3x3"};
  for (const auto& [dilation, pad] : {std::pair(1, 1), {1, 0}, {2, 1}, {1, 2}})
    check(
        layer({.batch = 3, .channels = 128, .filters = 40, .size = {7, 9}, .dilation = dilation, .pad = pad}),
        ways);
  check(layer({.batch = 2, .channels = 64, .filters = 32, .size = {12, 9}, .stride = 2, .pad = 3}),
        {ways[0]});
  check(layer({.batch = 2, .channels = 64, .filters = 32, .size = {9, 12}, .taps = {1, 1}, .stride = 3}),
        {ways[0]});
  check(layer({.batch = 2, .channels = 64, .filters = 32, .size = {77}, .taps = {3}, .pad = 1}),
        {ways[0], ways[1]});
  check(layer({.batch = 2, .channels = 16, .filters = 32, .size = {11, 13}, .taps = {2, 4}}),
        {ways[0], "64x32 alone, shifts 2x1"});
}

TEST_P(Wgmma, Groups) {
  check(layer({.batch = 2, .channels = 96, .filters = 96, .groups = 32, .pad = 1}, DType::F32),
        {"64x48 alone, shifts 3x3"});
  check(layer({.batch = 2, .channels = 128, .filters = 128, .groups = 2, .pad = 1}), {"64x32 alone"});
}

TEST_P(Wgmma, AGatedUnitIsOneStep) {
  const Plan plan = plan_of(R"(
    input %x: f16[70, 72]
    %both = matmul(%x, f16[72, 128]{random 1})
    output y = mul(silu(slice[sizes=[70, 64]](%both)), slice[[0, 64], [70, 64]](%both)))");
  ASSERT_EQ(plan.steps.size(), 1);
  ASSERT_TRUE(plan.steps[0].problem.as<GatedProblem>());
  check(plan.steps[0].problem, {"64x64 alone", "128x128, pairs"});
}

TEST_P(Wgmma, SumsOfBytesAreExact) {
  const auto only_problem = [&](std::string_view text) { return plan_of(text).steps.at(0).problem; };
  check(only_problem("input %x: u8[70, 1424]\noutput y = matmul(%x, i8[1424, 200]{random 1 in [-128, 127]})"),
        {"64x32 alone, split 4", "128x256, pairs"});
  check(only_problem(R"(
    input %x: i8[3, 7, 9, 144]
    output y = conv[[1, 1], [1, 1], [1, 1], [1, 1]](%x, i8[45, 3, 3, 144]{random 1 in [-128, 127]}))"),
        {"64x64 in turns"});
}

TEST_P(Wgmma, ADenselyConnectedLayerNeedsNoStepForItsConcatOrItsNorm) {
  const Plan plan = plan_of(R"(
    input %x: f16[2, 9, 7, 8]
    %all = concat[3](conv(%x, f16[72, 1, 1, 8]{random 1}), conv(%x, f16[16, 1, 1, 8]{random 2}))
    output y = conv[[2, 2]](relu(mul(%all, f16[88]{random 3})), f16[24, 1, 1, 88]{random 4}))");
  ASSERT_EQ(plan.steps.size(), 3);
  EXPECT_EQ(plan.steps[0].outputs, plan.steps[1].outputs);
  ASSERT_TRUE(plan.steps[2].problem.as<PreparedConvProblem>());
  for (const Step& step : plan.steps) check(step.problem, {""});
}

TEST_P(Wgmma, TakesAnOpenImageThatStridesWouldUseUp) {
  const Plan plan = plan_of(R"(
    input %x: f16[1, h, w, 64]
    %small = window_reduce[max, [2, 2], [32, 32]](%x)
    output y = conv[[2, 2]](%small, f16[32, 3, 3, 64]{random 1}))");
  const Problem& problem = plan.steps.back().problem;
  EXPECT_LT(solver_for(problem).estimate_ms(problem), 1);
}

TEST_P(Wgmma, RandomLayersInTheirLikeliestTilings) {
  if (is_emulated()) GTEST_SKIP() << "each of the emulator's kernels takes a run of the host compiler";
  for (int seed = 0; seed < seed_count(24); ++seed) {
    Dice dice(seed);
    Geometry g = {.batch = dice.pick({1, 3, 20}),
                  .channels = 8 * dice.roll(1, 40),
                  .filters = dice.one_in(4) ? dice.roll(1, 99) : 8 * dice.roll(1, 40),
                  .taps = dice.one_in(3) ? Ints{1, 1} : dice.rolls(2, 1, 3),
                  .stride = dice.pick({1, 1, 1, 2}),
                  .dilation = dice.pick({1, 1, 2}),
                  .pad = dice.pick({0, 1, 2})};
    g.size = dice.rolls(2, 5, 14);
    const Problem problem = layer(g, dice.pick({DType::F16, DType::BF16, DType::F32}));
    check(problem, solver_for(problem).configurations(problem, Effort::Tune));
  }
}

TEST_P(Wgmma, GivesTheSameBitsEveryTime) {
  for (const auto& [rows, tiling] : {std::pair(3000, "64x32 alone, split 8"),
                                     {3000, "128x64 in turns, pairs"},
                                     {250, "64x64 in turns, fours"}}) {
    const Problem problem = dense(is_emulated() ? 70 : rows, 64 * 11, is_emulated() ? 40 : 1000);
    Trial trial(problem, *target_);
    trial.prepare(solver_for(problem), tiling);
    SCOPED_TRACE(tiling);
    expect_same_bits(trial);
  }
}

INSTANTIATE_TEST_SUITE_P(Emulated, Wgmma, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, Wgmma, testing::Values(TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
