// The GPU's depthwise kernel is right at every position, at sizes that leave every strip, band and chunk
// partial.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "on_target.hpp"
#include "problems.hpp"
#include "support/dice.hpp"
#include "tune/trial.hpp"

namespace ferrule {
namespace {

class Sliding : public OnTarget {
 protected:
  const Solver& solver() const { return named("ConvDirectSliding"); }

  void check(const std::vector<Problem>& problems) const {
    // In one batch.
    for (const Problem& problem : problems) {
      ASSERT_EQ(solver().refusal(problem), std::nullopt) << to_string(problem);
      solver().build(problem, "");
    }
    for (const Problem& problem : problems) {
      Trial trial(problem, *target_);
      const Launch& launch = trial.prepare(solver(), "");
      EXPECT_LE(trial.check(HUGE_VAL).worst, bound_for(trial.input(0).dtype(), false))
          << launch.detail() << "\n"
          << to_string(problem);
    }
  }
};

Problem depthwise(Geometry geometry, DType dtype) {
  geometry.filters = geometry.groups = geometry.channels;
  return with_bias_residual_relu(conv_problem(geometry, Direction::Forward, dtype));
}

TEST_P(Sliding, Windows) {
  check({depthwise({.batch = 3, .channels = 72, .size = {19, 23}, .pad = 1}, DType::F16),
         depthwise({.batch = 2, .channels = 44, .size = {21, 17}, .taps = {5, 5}, .stride = 2, .pad = 2},
                   DType::F32),
         depthwise({.channels = 8, .size = {9, 12}, .taps = {7, 2}, .pad = 3}, DType::BF16),
         depthwise({.batch = 2, .channels = 36, .size = {77}, .taps = {4}}, DType::F32)});
}

TEST_P(Sliding, RandomLayers) {
  std::vector<Problem> problems;
  for (int seed = 0; seed < seed_count(GetParam() == TargetKind::Gpu ? 24 : 3); ++seed) {
    Dice dice(seed);
    Geometry g = {.batch = dice.pick({1, 3, 20}),
                  .channels = 8 * dice.roll(1, 20),
                  .taps = dice.rolls(2, 2, 5),
                  .stride = dice.pick({1, 2}),
                  .pad = dice.pick({0, 1, 2})};
    g.size = dice.rolls(2, 5, 30);
    problems.push_back(depthwise(g, dice.pick({DType::F16, DType::BF16, DType::F32})));
  }
  check(problems);
}

TEST_P(Sliding, GivesTheSameBitsEveryTime) {
  Trial trial(depthwise({.batch = 4, .channels = 200, .size = {30, 30}, .pad = 1}, DType::F16), *target_);
  trial.prepare(solver(), "");
  expect_same_bits(trial);
}

TEST_P(Sliding, IsTheDefaultForLargeImages) {
  const Problem large = depthwise({.batch = 64, .channels = 256, .size = {56, 56}, .pad = 1}, DType::F16);
  EXPECT_EQ(target_->solvers_for(large).at(0), &solver());
  EXPECT_THROW(solver().build(large, "5 wide, 4 stages"), Declined);
}

INSTANTIATE_TEST_SUITE_P(Emulated, Sliding, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, Sliding, testing::Values(TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
