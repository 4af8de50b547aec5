// The GPU's group norm is one step, and right at sizes that leave threads and blocks without pixels.
#include <gtest/gtest.h>

#include "on_target.hpp"
#include "ops/text.hpp"
#include "support/dice.hpp"
#include "whole_graph.hpp"

namespace ferrule {
namespace {

class GroupNorm : public OnTarget {
 protected:
  void SetUp() override {
    OnTarget::SetUp();
    if (!IsSkipped() && !has_wgmma()) GTEST_SKIP() << "needs sm_90";
  }

  /// Returns a letter for each step: n for a group norm, c for a contraction and r for any other.
  static std::string check(const std::string& text, const Bindings& sizes = {}, int runs = 0) {
    SCOPED_TRACE(text);
    const Graph graph = parse_graph(text);
    Context context(compile(graph.clone(), {.target = GetParam()}));
    expect_right_and_steady(context, graph, runs, sizes);
    return join(context.program().plan().steps, "", [](const Step& step) {
      return step.problem.as<GroupNormProblem>() ? "n" : is_contraction(step.problem) ? "c" : "r";
    });
  }
};

std::string layer(std::string_view type, std::string_view images, int64_t pixels, int64_t groups,
                  int64_t members) {
  return format(R"(
    input %x: {0}[{1}, {2}, {5}]
    %normal = reshape[[{1}, {2}, {5}]](normalize[[1, 3]](reshape[[{1}, {2}, {3}, {4}]](%x)))
    output y = silu(add(mul(%normal, {0}[{5}]{{random 1}}), {0}[{5}]{{random 2}})))",
                type, images, pixels, groups, members, groups * members);
}

TEST_P(GroupNorm, GroupsThatStraddleVectors) {
  EXPECT_EQ(check(layer("f16", "2", 323, 8, 10)), "n");
  EXPECT_EQ(check(layer("f32", "n", 3, 4, 3), {{"n", 5}}), "n");
}

TEST_P(GroupNorm, AClusterSharesALargeImageAndGivesTheSameBitsEveryTime) {
  EXPECT_EQ(check(layer("bf16", "1", 9001, 4, 6), {}, repeats()), "n");
}

TEST_P(GroupNorm, AMeanFarFromZeroCostsTheVarianceNothing) {
  EXPECT_EQ(check(R"(
    input %x: f32[1, 700, 2, 4]
    output y = normalize[[1, 3]](add(round(mul(%x, 3)), 30)))"),
            "rn");
}

TEST_P(GroupNorm, ReadsAndWritesPartsOfConcats) {
  EXPECT_EQ(check(R"(
    input %x: f16[2, 5, 7, 8]
    input %shift: f16[2, 1, 1, 16]
    %wide = conv(%x, f16[16, 1, 1, 8]{random 1})
    %normal = reshape[[2, 5, 7, 16]](normalize[[1, 2, 4]](reshape[[2, 5, 7, 4, 4]](%wide)))
    output y = conv(concat[3](%wide, add(%normal, %shift)), f16[8, 3, 3, 32]{random 2}))"),
            "cnc");
}

TEST_P(GroupNorm, OpenImagesAndOddChannelsTakeSeveralSteps) {
  EXPECT_EQ(check(layer("f16", "2", 9, 3, 5)).find('n'), std::string::npos);
  EXPECT_EQ(check("input %x: f16[1, p, 4, 4]\noutput y = normalize[[1, 3]](%x)", {{"p", 9}}).find('n'),
            std::string::npos);
}

TEST_P(GroupNorm, RandomLayers) {
  for (int seed = 0; seed < seed_count(GetParam() == TargetKind::Gpu ? 16 : 2); ++seed) {
    Dice dice(seed);
    const char *type = dice.pick({"f16", "bf16", "f32"}), *images = dice.pick({"1", "3"});
    const int64_t pixels = dice.roll(2, 1500), groups = 8 * dice.roll(1, 3), members = dice.roll(2, 15);
    EXPECT_EQ(check(layer(type, images, pixels, groups, members)), "n");
  }
}

INSTANTIATE_TEST_SUITE_P(Emulated, GroupNorm, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, GroupNorm, testing::Values(TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
