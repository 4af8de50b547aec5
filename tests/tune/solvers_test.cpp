// Every solver that takes a contraction gives the right result at every position, in each configuration.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "api/compile.hpp"
#include "on_target.hpp"
#include "problems.hpp"
#include "support/dice.hpp"
#include "tune/trial.hpp"

namespace ferrule {
namespace {

using Names = std::set<std::string_view>;

constexpr std::array directions = {Direction::Forward, Direction::BackwardData, Direction::BackwardWeights};

Geometry random_geometry(Dice& dice) {
  const int64_t rank = dice.pick({1, 2, 2, 3}), groups = dice.pick({1, 1, 2, 3});
  Geometry g = {.batch = dice.roll(1, 3),
                .channels = groups * dice.pick({1, 3, 8, 16}),
                .filters = groups * dice.pick({1, 2, 8, 17}),
                .groups = groups,
                .taps = dice.one_in(3) ? Ints(rank, dice.pick({1, 3})) : dice.rolls(rank, 1, 3),
                .stride = dice.pick({1, 1, 2, 3}),
                .dilation = dice.pick({1, 1, 2}),
                .pad = dice.pick({0, 0, 1, 3})};
  g.size = dice.rolls(rank, 1, 6);
  for (int axis = 0; axis < rank; ++axis) g.size[axis] += (g.taps[axis] - 1) * g.dilation;
  return g;
}

class Solvers : public OnTarget {
 protected:
  /// Each of the emulator's kernels takes a run of the host compiler.
  static bool is_slow() { return GetParam() == TargetKind::Emulated; }

  /// Returns the solvers that did not decline.
  Names check_all(const Problem& problem, DType dtype, const Tensors& inputs = {}) {
    SCOPED_TRACE(to_string(problem));
    Trial trial(problem, *target_, inputs);
    Names names;
    for (const Solver* solver : target_->solvers_for(problem)) {
      std::vector<std::string> configurations;
      if (!is_slow())
        configurations =
            solver->configurations(problem, GetParam() == TargetKind::Cpu ? Effort::Tune : Effort::Find);
      configurations.emplace_back();
      for (const std::string& configuration : configurations) {
        try {
          const bool uses_tf32 = trial.prepare(*solver, configuration).uses_tf32();
          EXPECT_TRUE(problem.fast_math || !uses_tf32);
          EXPECT_LE(trial.check(HUGE_VAL).worst, bound_for(dtype, uses_tf32))
              << solver->name() << " " << configuration;
          names.insert(solver->name());
        } catch (const Declined& reason) {
          EXPECT_NE(solver->name(), "ConvDirectNaive") << reason.what();
        }
      }
    }
    return names;
  }
};

TEST_P(Solvers, RandomConvolutions) {
  const int count = GetParam() == TargetKind::Cpu ? 300 : is_slow() ? 6 : 60;
  for (int seed = 0; seed < seed_count(count); ++seed) {
    Dice dice(seed);
    const Direction direction = directions.at(seed % 3);
    const DType dtype = direction == Direction::Forward && dice.one_in(4)
                            ? DType::I8
                            : dice.pick({DType::F32, DType::F32, DType::F16, DType::BF16});
    const Geometry geometry = random_geometry(dice);
    const Layout layout = dice.pick({Layout::ChannelsLast, Layout::ChannelsFirst});
    EXPECT_TRUE(check_all(conv_problem(geometry, direction, dtype, layout, dice.one_in(2)), dtype)
                    .contains("ConvDirectNaive"));
  }
}

TEST_P(Solvers, EachFamilyTakesItsOwnKindOfProblem) {
  const std::pair<Geometry, std::string_view> kinds[] = {
      {{.batch = 2, .channels = 16, .filters = 24, .size = {9, 7}, .pad = 1}, "ConvWinograd"},
      {{.batch = 2, .channels = 16, .filters = 24, .taps = {1, 1}}, "ConvGemm1x1"},
      {{.batch = 2, .channels = 8, .filters = 8, .groups = 8, .size = {8, 8}, .stride = 2, .pad = 1},
       "ConvDirectDepthwise"},
      {{.channels = 3, .filters = 16, .size = {12, 11}, .taps = {5, 4}, .stride = 2}, "ConvGemmIm2col"},
  };
  for (const auto& [geometry, solver] : kinds) {
    for (const Layout layout : {Layout::ChannelsLast, Layout::ChannelsFirst}) {
      for (const Direction direction : {Direction::Forward, Direction::BackwardData}) {
        if (is_slow() && (layout == Layout::ChannelsFirst || direction != Direction::Forward)) continue;
        EXPECT_TRUE(check_all(conv_problem(geometry, direction, DType::F32, layout, true), DType::F32)
                        .contains(solver))
            << solver;
      }
    }
  }
}

TEST_P(Solvers, Int8SumsAreExactPastTheIntegersOfF32) {
  for (const int64_t channels : {16, 112, 256}) {
    if (is_slow() && channels != 256) continue;
    const Geometry geometry = {.channels = channels, .filters = 32, .pad = 1};
    Dice dice(channels);
    const auto large = [&](int64_t count) {
      const Ints values = dice.rolls(count, 120, 127);
      return Tensor::from_reals(DType::I8, {count}, std::vector<double>(values.begin(), values.end()));
    };
    const Tensors inputs = {large(36 * channels), large(channels * 9 * 32)};
    EXPECT_GT(check_all(conv_problem(geometry, Direction::Forward, DType::I8), DType::I8, inputs).size(), 1);
  }
}

TEST_P(Solvers, Im2colWorksInSlices) {
  const Solver& im2col = **std::ranges::find(target_->solvers(), "ConvGemmIm2col", &Solver::name);
  for (const Direction direction : {Direction::Forward, Direction::BackwardData}) {
    Trial trial(conv_problem({.batch = 3, .channels = 8, .filters = 8, .pad = 1}, direction), *target_);
    EXPECT_TRUE(trial.prepare(im2col, "sliced")
                    .detail()
                    .starts_with(direction == Direction::Forward ? "18 slices" : "3 slices"));
    EXPECT_LE(trial.check(HUGE_VAL).worst, bound_for(DType::F32, false));
  }
  const Geometry video = {.channels = 96, .filters = 96, .size = {6, 482, 834}, .taps = {3, 3, 3}};
  EXPECT_FALSE(im2col.refusal(conv_problem(video, Direction::Forward, DType::I8)));
}

TEST_P(Solvers, Products) {
  EXPECT_FALSE(check_all(product_problem(33, 70, 40), DType::F32).empty());
  if (is_slow()) return;
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    EXPECT_GT(check_all(product_problem(300, 1600, 72, dtype), dtype).size(), 1);
  }
}

TEST_P(Solvers, AConfigurationThatIsNotTheirsIsDeclined) {
  for (const Problem& problem : {conv_problem({.channels = 16, .filters = 16}), product_problem(8, 16, 16)}) {
    Trial trial(problem, *target_);
    for (const Solver* solver : target_->solvers_for(problem)) {
      if (solver->name() == "tiles" || solver->name() == "region") continue;
      for (const char* text : {"rows 100000 depth 0", "engine 999999", "via nothing", "0.0.0.0.0.0.0"})
        EXPECT_THROW(trial.prepare(*solver, text), Declined) << solver->name() << " " << text;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Solvers, testing::Values(TargetKind::Cpu));
INSTANTIATE_TEST_SUITE_P(Emulated, Solvers, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, Solvers, testing::Values(TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
