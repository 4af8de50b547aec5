#include <gtest/gtest.h>

#include "ir/signature.hpp"
#include "ops/builder.hpp"
#include "support/errors.hpp"

namespace ferrule {
namespace {

class GraphTest : public testing::Test {
 protected:
  Graph graph;
  Builder b{graph};
  const Value x = graph.add_input("x", {DType::F32, {Dim::symbol("n", {1, 8}), 3}});
  const Value y = graph.add_input("y", x.type());
};

TEST_F(GraphTest, EqualNodesAreOne) {
  EXPECT_EQ(b.add(x, y), b.add(x, y));
  EXPECT_NE(b.add(x, y), b.sub(x, y));
  EXPECT_NE(x, y);
}

TEST_F(GraphTest, ReplacingMergesWhatBecomesEqualAndErasesTheRest) {
  const Value copy = b.apply(Fn::Abs, x);
  const Value first = b.apply(Fn::Exp, b.apply(Fn::Neg, copy));
  const Value second = b.apply(Fn::Exp, b.apply(Fn::Neg, x));
  graph.add_output("first", first);
  graph.add_output("sum", b.add(first, second));
  graph.replace(copy, x);

  EXPECT_TRUE(copy.node().is_erased() && first.node().is_erased());
  EXPECT_EQ(graph.outputs()[0].value, second);
  EXPECT_EQ(graph.outputs()[1].value.node().inputs(), (Values{second, second}));
  EXPECT_TRUE(x.has_one_user());
  EXPECT_FALSE(second.has_one_user());
  EXPECT_EQ(graph.sorted().size(), 5);
}

TEST_F(GraphTest, SortsAYoungerOperandFirst) {
  const Value old = b.apply(Fn::Abs, x);
  graph.add_output("out", b.apply(Fn::Exp, old));
  const Value young = b.apply(Fn::Neg, y);
  graph.replace(old, young);
  EXPECT_EQ(graph.sorted(),
            (std::vector{&x.node(), &y.node(), &young.node(), &graph.outputs()[0].value.node()}));
}

TEST_F(GraphTest, ALongChainNeedsNoStack) {
  Value value = x;
  for (int i = 0; i < 50'000; ++i) value = b.apply(Fn::Neg, value);
  graph.add_output("out", value);
  EXPECT_EQ(graph.clone().sorted().size(), 50'002);
  graph.replace(value, y);
  EXPECT_TRUE(x.users().empty());
}

TEST_F(GraphTest, BindingChecksTypesSizesAndGuards) {
  graph.assume(x.dim(0) - 2, "needs two rows");
  const Signature signature = signature_of(graph);
  const auto bind = [&](const Shape& first, const Shape& second, DType dtype = DType::F32) {
    return [=] { return signature.bind({Tensor(DType::F32, first), Tensor(dtype, second)}); };
  };
  EXPECT_EQ(bind({4, 3}, {4, 3})(), (Bindings{{"n", 4}}));
  EXPECT_TRUE(
      fails_with<InputError>("\"y\" is f32[n, 3] with n = 4 but was given f32[5, 3]", bind({4, 3}, {5, 3})));
  EXPECT_TRUE(fails_with<InputError>("was given i64[4, 3]", bind({4, 3}, {4, 3}, DType::I64)));
  EXPECT_TRUE(fails_with<InputError>("n must be at most 8", bind({9, 3}, {9, 3})));
  EXPECT_TRUE(fails_with<InputError>("with n = 1: needs two rows", bind({1, 3}, {1, 3})));
}

}  // namespace
}  // namespace ferrule
