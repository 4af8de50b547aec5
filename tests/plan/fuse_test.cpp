// Which steps a graph becomes. That they compute the right values is for tests/targets to show.
#include "fuse/fuse.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "ops/text.hpp"
#include "passes/pipeline.hpp"
#include "tune/post_ops.hpp"

namespace ferrule {
namespace {

using Names = std::vector<std::string>;

/// Like a vendor's library: it takes operands whose last axis is contiguous, with additions and ReLU after.
class PickySolver final : public Solver {
 public:
  std::string_view name() const override { return "picky"; }
  std::unique_ptr<Kernel> build(const Problem&, const std::string&) const override { return nullptr; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* matmul = problem.as<MatMulProblem>();
    if (matmul == nullptr || matmul->a.strides.back() != 1 || matmul->b.strides.back() != 1)
      return "operands";
    const auto ops = as_post_ops(matmul->epilogue, matmul->result_shape());
    const auto is_known = [](const PostOp& op) { return op.fn == Fn::Add || op.fn == Fn::Relu; };
    if (!ops || !std::ranges::all_of(ops->chain, is_known)) return "epilogue";
    return std::nullopt;
  }
};

class PickyTarget final : public Target {
 public:
  std::string_view name() const override { return "picky"; }
  Device& device() const override { FERRULE_UNREACHABLE(); }
  std::span<const std::unique_ptr<Solver>> solvers() const override { return {&solver_, 1}; }

 private:
  std::unique_ptr<Solver> solver_ = std::make_unique<PickySolver>();
};

Plan plan_of(std::string_view text) {
  Graph graph = parse_graph(text);
  run_pass(graph, "decompose");
  return fuse(graph, PickyTarget(), false);
}

Names groups_of(const Plan& plan) {
  Names groups;
  for (const Step& step : plan.steps) groups.push_back(step.group);
  return groups;
}

TEST(Fuse, SoftmaxIsOneRowLoadedOnce) {
  const Plan plan = plan_of("input %x: f32[b, 3, n]\noutput y = softmax[axis=2](%x)");
  ASSERT_EQ(plan.steps.size(), 1);
  EXPECT_EQ(to_string(*plan.steps[0].problem.as<Region>()), R"(outer $0 < 3*b; row $1 < n
%0: f32 = load in0[$0*n + $1]
%1: f32 = reduce max %0
%2: f32 = sub %0 %1
%3: f32 = exp %2
%4: f32 = reduce sum %3
%5: f32 = div %3 %4
store out0[$0*n + $1] = %5
)");
}

TEST(Fuse, MovementLeavesNoDivision) {
  const Plan plan = plan_of(R"(
    input %x: f32[b, 12, n, 64]
    %t = transpose[perm=[0, 2, 1, 3]](%x)
    output y = reshape[shape=[b*n, 768]](%t))");
  ASSERT_EQ(plan.steps.size(), 1);
  EXPECT_EQ(to_string(plan.steps[0].problem).find("floor_div"), std::string::npos)
      << to_string(plan.steps[0].problem);
}

TEST(Fuse, AReshapedOutputCostsNoStep) {
  const Plan plan = plan_of("input %x: f32[4, 6]\noutput y = reshape[shape=[24]](%x)");
  EXPECT_EQ(plan.steps.size(), 0);
  EXPECT_EQ(plan.outputs, plan.inputs);
}

TEST(Fuse, AResidualIsStoredByTheNormThatReadsIt) {
  const Plan plan = plan_of(R"(
    input %x: f32[8, 64]
    input %y: f32[8, 64]
    %sum = add(%x, %y)
    output normal = normalize[axes=[1]](%sum)
    output residual = %sum)");
  ASSERT_EQ(plan.steps.size(), 1);
  EXPECT_EQ(plan.steps[0].outputs.size(), 2);
}

TEST(Fuse, OnlyCheapWorkIsRepeatedUnderABroadcast) {
  const auto with = [](std::string_view fn) {
    return groups_of(plan_of(format(R"(
      input %x: f32[64, 64]
      input %s: f32[1, 64]
      %f = {}(%s)
      %wide = broadcast[shape=[64, 64]](%f)
      output y = mul(%x, %wide))",
                                    fn)));
  };
  EXPECT_EQ(with("neg"), Names{"neg_mul"});
  EXPECT_EQ(with("tanh"), (Names{"tanh", "mul"}));
}

TEST(Fuse, AnEpilogueIsTheLongestPrefixThatASolverTakes) {
  const Plan plan = plan_of(R"(
    input %a: f32[6, 8]
    input %b: f32[8, 4]
    input %bias: f32[1, 1, 4]
    %product = matmul(%a, %b)
    %batched = reshape[shape=[2, 3, 4]](%product)
    %wide = broadcast[shape=[2, 3, 4]](%bias)
    %biased = add(%wide, %batched)
    %active = relu(%biased)
    output y = tanh(%active))");
  ASSERT_EQ(groups_of(plan), (Names{"matmul_add_relu", "tanh"}));
  const MatMulProblem& problem = *plan.steps[0].problem.as<MatMulProblem>();
  EXPECT_TRUE(
      as_post_ops(problem.epilogue, problem.result_shape())->chain[0].is(Fn::Add, PostOp::Operand::Channel));
}

TEST(Fuse, OperandsAreCopiedOnlyWhenNoSolverReadsThemInPlace) {
  const Plan plan = plan_of(R"(
    input %a: f32[6, 20]
    input %b: f32[4, 8]
    %part = slice[starts=[0, 5], sizes=[6, 8], steps=[1, 1]](%a)
    %turned = transpose[perm=[1, 0]](%b)
    output y = matmul(%part, %turned))");
  ASSERT_EQ(groups_of(plan), (Names{"transpose", "matmul"}));
  const View& a = plan.steps[1].problem.as<MatMulProblem>()->a;
  EXPECT_EQ(a.strides, (Dims{20, 1}));
  EXPECT_EQ(a.offset, Dim(5));
}

TEST(Fuse, AGroupNormReadsItsImageTwiceAndStoresNothingAsLarge) {
  Graph graph = parse_graph("input %x: f16[2, 40, 48, 8, 10]\noutput y = normalize[[1, 2, 4]](%x)");
  optimize(graph, {});
  const Plan plan = fuse(graph, PickyTarget(), false);
  ASSERT_EQ(plan.steps.size(), 3) << join(groups_of(plan));
  for (const Buffer& buffer : plan.buffers)
    EXPECT_TRUE(buffer.role != Buffer::Role::Temporary || buffer.type.size().value() <= 2 * 40 * 80);
}

TEST(Fuse, ASumOfTwoProductsGoesToTheLaterOne) {
  EXPECT_EQ(groups_of(plan_of(R"(
    input %a: f32[4, 4]
    input %b: f32[4, 4]
    %first = matmul(%a, %b)
    %second = matmul(%b, %a)
    output y = add(%first, %second))")),
            (Names{"matmul", "matmul_add"}));
}

TEST(Fuse, ASumOfTwoProductsGoesToTheEndOfTheLongerChain) {
  const Plan plan = plan_of(R"(
    input %a: f32[4, 4]
    input %b: f32[4, 4]
    %deep = matmul(matmul(%a, %b), %b)
    %shortcut = matmul(%b, %a)
    output y = add(%deep, %shortcut))");
  ASSERT_EQ(groups_of(plan), (Names{"matmul", "matmul", "matmul_add"}));
  EXPECT_EQ(plan.steps[2].inputs[0], plan.steps[0].outputs[0]);
}

}  // namespace
}  // namespace ferrule
