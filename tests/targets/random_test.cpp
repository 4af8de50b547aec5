#include "ops/random.hpp"

#include <gtest/gtest.h>

#include "harness.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"

namespace ferrule {
namespace {

class Draws : public testing::TestWithParam<TargetKind> {};

TEST_P(Draws, StartAsNumPysAndMoveOnWithEachRun) {
  if (const auto reason = why_unavailable(GetParam())) GTEST_SKIP() << *reason;
  Context context(compile(parse_graph("output y = neg(neg(random[1000, 0]))"), {.target = GetParam()}));
  for (const uint32_t run : {0, 1, 2}) {
    const std::vector<double> numbers = context.run({})[0].to_reals();
    const uint32_t seed = run * Random::seed_step;
    EXPECT_EQ(numbers, evaluate(Random{1000, seed}, {})[0].to_reals());
    EXPECT_EQ(numbers[0] == 0.5488135039273248, run == 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, Draws,
                         testing::Values(TargetKind::Ref, TargetKind::Cpu, TargetKind::Emulated,
                                         TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
