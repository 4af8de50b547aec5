// The GPU's kernels for few rows and packed weights are right at every position, at sizes that leave every
// tile, chunk and round partial.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "api/compile.hpp"
#include "fuse/fuse.hpp"
#include "on_target.hpp"
#include "ops/text.hpp"
#include "passes/pipeline.hpp"
#include "problems.hpp"
#include "support/coded_weights.hpp"
#include "tune/trial.hpp"

namespace ferrule {
namespace {

struct Attempt {
  Problem problem;
  std::string configuration = {};
};

class Streamed : public OnTarget {
 protected:
  void check(const std::vector<Attempt>& attempts, std::string_view name = "streamed") {
    const Solver& solver = named(name);
    // In one batch.
    for (const auto& [problem, configuration] : attempts) {
      ASSERT_EQ(solver.refusal(problem), std::nullopt) << to_string(problem);
      solver.build(problem, configuration);
    }
    for (const auto& [problem, configuration] : attempts) {
      Trial trial(problem, *target_);
      const Launch& launch = trial.prepare(solver, configuration);
      EXPECT_LE(trial.check(HUGE_VAL).worst, bound_for(trial.input(0).dtype(), false))
          << launch.detail() << "\n"
          << to_string(problem);
    }
  }
};

Problem floats(int64_t rows, int64_t depth, int64_t columns, DType dtype) {
  return with_bias_residual_relu(product_problem(rows, depth, columns, dtype));
}

Problem codes(int64_t rows, int64_t depth, int64_t columns, DType dtype, const WeightFormat& format) {
  return {PackedProblem{*floats(rows, depth, columns, dtype).as<MatMulProblem>(), format}};
}

TEST_P(Streamed, FloatWeights) {
  check({{floats(1, 2200, 40, DType::F16), "split 8, 3 stages"},
         {floats(13, 333, 150, DType::BF16)},
         {floats(3, 700, 37, DType::F32)}});
}

TEST_P(Streamed, EachFormatOfCodes) {
  using enum DType;
  check({{codes(1, 1000, 100, F16, {.scale = BF16, .zero = BF16})},
         {codes(5, 200, 45, F16, {.bits = 8, .group = 16})},
         {codes(8, 900, 20, BF16, {.group = 128, .scale = F16})},
         {codes(2, 130, 16, BF16, {.bits = 8, .group = 64, .scale = BF16, .symmetric = true})},
         {codes(1, 77, 50, F32, {.zero = F32})}});
}

TEST_P(Streamed, ManyRows) {
  check({{codes(150, 520, 140, DType::F16, {.symmetric = true})},
         {codes(37, 300, 24, DType::F32, {.bits = 8})}});
}

TEST_P(Streamed, EachConfiguration) {
  const Problem problem = codes(2, 5000, 72, DType::F16, {});
  std::vector<Attempt> attempts;
  for (const std::string& configuration : named("streamed").configurations(problem, Effort::Tune))
    attempts.push_back({problem, configuration});
  ASSERT_GE(attempts.size(), 4);
  if (GetParam() == TargetKind::Emulated) attempts.resize(2);
  check(attempts);
  EXPECT_THROW(named("streamed").build(problem, "split 3, 2 stages"), Declined);
}

TEST_P(Streamed, AGatedUnitIsOneStep) {
  Graph graph =
      parse_graph(format("input %x: f16[3, 96]\noutput y = mul(silu(matmul(%x, {})), matmul(%x, {}))",
                         CodedMatrix{.dtype = "f16"}.text(), CodedMatrix{.dtype = "f16", .seed = 2}.text()));
  optimize(graph, {});
  const Plan plan = fuse(graph, *target_, true);
  ASSERT_EQ(plan.steps.size(), 1);
  ASSERT_TRUE(is_gated(plan.steps[0].problem));
  check({{plan.steps[0].problem}});
  check({{plan.steps[0].problem}}, "region");
  if (has_wgmma()) check({{plan.steps[0].problem}}, "matvec");
}

TEST_P(Streamed, IsTheDefaultOnlyForManyRowsOfPackedWeights) {
  const auto solver_of = [&](const Problem& problem) { return target_->solvers_for(problem).at(0)->name(); };
  for (const int64_t size : {2048, 11008}) {
    EXPECT_EQ(solver_of(codes(100, size, size, DType::F32, {})), "streamed");
    EXPECT_NE(solver_of(floats(16, size, size, DType::F16)), "streamed");
    if (!has_wgmma()) continue;
    EXPECT_EQ(solver_of(floats(1, size, 2048, DType::F16)), "matvec");
    EXPECT_EQ(solver_of(codes(2, size, 2048, DType::BF16, {})), "matvec");
  }
}

TEST_P(Streamed, GivesTheSameBitsEveryTime) {
  Trial trial(codes(3, 2200, 400, DType::F16, {}), *target_);
  trial.prepare(named("streamed"), "");
  expect_same_bits(trial);
}

class MatVec : public Streamed {
 protected:
  void SetUp() override {
    Streamed::SetUp();
    if (!IsSkipped() && !has_wgmma()) GTEST_SKIP() << "needs sm_90";
  }

  /// So that each warp's ring wraps.
  static int64_t many_columns() { return GetParam() == TargetKind::Emulated ? 150 : 5003; }
};

TEST_P(MatVec, FloatWeights) {
  check({{floats(1, 2200, many_columns(), DType::F16)},
         {floats(5, 328, 40, DType::BF16)},
         {floats(8, 8, 1, DType::F16)}},
        "matvec");
}

TEST_P(MatVec, EachFormatOfCodes) {
  using enum DType;
  check({{codes(1, 5000, many_columns(), F16, {.scale = BF16, .zero = BF16})},
         {codes(1, 512, 64, F16, {.scale = BF16})},
         {codes(5, 200, 45, F16, {.bits = 8, .group = 16})},
         {codes(8, 904, 20, BF16, {.group = 128, .scale = F16})},
         {codes(2, 136, 16, BF16, {.bits = 8, .group = 128, .scale = BF16, .symmetric = true})}},
        "matvec");
}

TEST_P(MatVec, SharesItsWeightsWithTheSolversOfManyRows) {
  const auto layout = [&](std::string_view solver, const Problem& problem) {
    return Trial(problem, *target_).prepare(named(solver), "").packing(1).value().key;
  };
  EXPECT_EQ(layout("matvec", floats(5, 328, 40, DType::BF16)),
            layout("wgmma", floats(100, 328, 40, DType::BF16)));
  EXPECT_EQ(layout("matvec", codes(1, 512, 64, DType::F16, {})),
            layout("streamed", codes(100, 512, 64, DType::F16, {})));
}

TEST_P(MatVec, GivesTheSameBitsEveryTime) {
  Trial trial(floats(1, 2200, many_columns(), DType::F16), *target_);
  trial.prepare(named("matvec"), "");
  expect_same_bits(trial);
}

INSTANTIATE_TEST_SUITE_P(Emulated, MatVec, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, MatVec, testing::Values(TargetKind::Gpu));
INSTANTIATE_TEST_SUITE_P(Emulated, Streamed, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, Streamed, testing::Values(TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
