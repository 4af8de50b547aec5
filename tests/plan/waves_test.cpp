#include "plan/waves.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "ops/control.hpp"
#include "support/dice.hpp"

namespace ferrule {
namespace {

struct Sketch {
  std::vector<int> inputs;
  int output;
  bool is_control = false;
};

/// Each step's group is its first position.
Plan in_waves(const std::vector<Sketch>& sketches) {
  Plan plan;
  plan.buffers.resize(sketches.size() + 1);
  for (const Sketch& sketch : sketches) {
    Step step = {
        .inputs = sketch.inputs, .outputs = {sketch.output}, .group = std::to_string(plan.steps.size())};
    if (sketch.is_control) step.problem.work = PlainProblem{ReadSizes{}};
    plan.append(std::move(step));
  }
  form_waves(plan);
  return plan;
}

std::string order_of(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps) text += (step.joins_wave ? "+" : " ") + step.group;
  return text.substr(1);
}

TEST(Waves, BranchesAdvanceTogether) {
  const Plan plan = in_waves({{{0}, 1}, {{1}, 2}, {{2}, 3}, {{0}, 4}, {{4}, 5}, {{3, 5}, 6}});
  EXPECT_EQ(order_of(plan), "0+3 1+4 2 5");
  EXPECT_EQ(plan.buffers[4].writer, 1);
  EXPECT_EQ(start_of_wave(plan, 3), 2);
  EXPECT_EQ(end_of_wave(plan, 2), 3);
}

TEST(Waves, AReaderWaitsForAllPartsOfAConcat) {
  EXPECT_EQ(order_of(in_waves({{{0}, 1}, {{0}, 2}, {{2}, 1}, {{1}, 3}})), "0+1 2 3");
}

TEST(Waves, NothingPassesTheHost) {
  EXPECT_EQ(order_of(in_waves({{{0}, 1}, {{0}, 2, true}, {{0}, 3}, {{0}, 4}})), "0 1 2+3");
}

TEST(Waves, RandomPlansReadOnlyWhatEarlierWavesWrote) {
  for (int seed = 0; seed < seed_count(100); ++seed) {
    Dice dice(seed);
    std::vector<Sketch> sketches;
    for (int step = 0; step < 60; ++step) {
      const auto earlier = [&] { return static_cast<int>(dice.roll(std::max(step - 9, 0), step)); };
      sketches.push_back({{earlier(), earlier()}, step + 1, dice.one_in(20)});
    }
    const Plan plan = in_waves(sketches);
    ASSERT_EQ(plan.steps.size(), sketches.size());
    for (int step = 0; step < std::ssize(plan.steps); ++step) {
      for (const int buffer : plan.steps[step].inputs) {
        if (buffer > 0) {
          ASSERT_LT(plan.buffers[buffer].writer, start_of_wave(plan, step)) << "seed " << seed;
        }
      }
    }
  }
}

}  // namespace
}  // namespace ferrule
