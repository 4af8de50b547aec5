#include "ops/builder.hpp"

#include "gives.hpp"
#include "support/errors.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

class BuilderTest : public testing::Test {
 protected:
  Value input(const Dims& shape) {
    return graph.add_input(format("x{}", graph.inputs().size()), {DType::F32, shape});
  }
  Value constant(std::string_view text) { return b.constant(value_of(text)); }
  Tensor run(Value result, const Bindings& sizes = {}) {
    graph.set_outputs({{"y", result}});
    return evaluate(graph, random_inputs(graph, sizes))[0];
  }

  Graph graph;
  Builder b{graph, "mine"};
  Dim n = Dim::symbol("n"), m = Dim::symbol("m");
};

TEST_F(BuilderTest, CallsThatChangeNothingAddNothing) {
  const Value x = input({n, 3}), zero = b.scalar(DType::F32, 0);
  for (Value same : {b.cast(x, DType::F32), b.reshape(x, {n, 3}), b.transpose(x, {0, 1}),
                     b.broadcast(x, {n, 3}), b.slice(x, 0, 0, n), b.pad(x, {0, 0}, {0, 0}, zero),
                     b.concat({x}, 1), b.reduce(ReduceKind::Sum, x, {}), b.to_channels_last(x)}) {
    EXPECT_EQ(same, x);
  }
  EXPECT_TRUE(graph.guards().empty());
}

TEST_F(BuilderTest, SizesThatMustAgreeBecomeGuards) {
  const Value sum = b.add(input({n, 1}), input({m, 4}));
  EXPECT_EQ(sum.shape(), (Dims{n, 4}));
  EXPECT_EQ(run(sum, {{"n", 2}, {"m", 2}}).shape(), (Shape{2, 4}));
  EXPECT_TRUE(fails_with("node \"mine\": cannot broadcast [n, 1] and [m, 4] together", [&] {
    run(sum, {{"n", 2}, {"m", 3}});
  }));
}

TEST_F(BuilderTest, AKnownSizeWinsOverASymbol) {
  const Value x = input({n, m});
  EXPECT_EQ(b.mul(x, input({5})).shape(), (Dims{n, 5}));
  EXPECT_EQ(b.concat({x, input({2, 5})}, 0).shape(), (Dims{n + 2, 5}));
}

TEST_F(BuilderTest, SlicesReshapesAndWindowsAreGuarded) {
  const Value x = input({1, n, 1});
  const Value pooled = b.make(WindowReduce{ReduceKind::Max, {3}, {{1}, {1}, {0}, {0}}}, {x});
  EXPECT_TRUE(fails_with("the window must fit", [&] { run(pooled, {{"n", 1}}); }));
  const Value part = b.slice(x, 1, 1, 3);
  EXPECT_TRUE(fails_with("the slice must lie within axis 1", [&] { run(part, {{"n", 3}}); }));
  const Value pairs = b.reshape(x, {floor_div(n, 2), 2});
  EXPECT_TRUE(fails_with("must have as many elements", [&] { run(pairs, {{"n", 5}}); }));
  EXPECT_EQ(run(pairs, {{"n", 4}}).shape(), (Shape{2, 2}));
}

TEST_F(BuilderTest, AnEmptySliceMayLieAnywhere) {
  const Value tail = b.slice(input({n}), 0, 5, max(n - 5, 0));
  EXPECT_EQ(run(tail, {{"n", 2}}).size(), 0);
  EXPECT_EQ(run(tail, {{"n", 7}}).size(), 2);
}

TEST_F(BuilderTest, NegativePadsCrop) {
  const Value x = constant("i32[3]{1, 2, 3}"), nine = b.integer(DType::I32, 9);
  EXPECT_TRUE(is_close(run(b.pad(x, {-1}, {1}, nine)), value_of("i32[3]{2, 3, 9}")));
  EXPECT_TRUE(is_close(run(b.pad(x, {5}, {-4}, nine)), value_of("i32[4]{9}")));
}

TEST_F(BuilderTest, MatMulFollowsNumPy) {
  const auto shape = [&](const Dims& left, const Dims& right) {
    return b.matmul(input(left), input(right)).shape();
  };
  EXPECT_EQ(shape({3}, {3}), Dims{});
  EXPECT_EQ(shape({3}, {3, 4}), Dims{4});
  EXPECT_EQ(shape({3}, {n, 3, 4}), (Dims{n, 4}));
  EXPECT_EQ(shape({n, 2, 3}, {3}), (Dims{n, 2}));
  EXPECT_EQ(shape({n, 1, 2, 3}, {5, 3, 4}), (Dims{n, 5, 2, 4}));
  EXPECT_EQ(b.matmul(input({n, 2, 3}), input({3, 4})).node().input(0).shape(), (Dims{2 * n, 4}));
  EXPECT_TRUE(fails_with("cannot multiply matrices of [2, 3] and [4, 5]", [&] { shape({2, 3}, {4, 5}); }));
}

TEST_F(BuilderTest, IotaAndGatherBroadcast) {
  const Value picked =
      b.gather(constant("i32[2, 2]{1, 2, 3, 4}"), 0, {b.iota({2, 1}, 0), constant("i8[3]{1, 0, 1}")});
  EXPECT_TRUE(is_close(run(picked), value_of("i32[2, 3]{2, 1, 2, 4, 3, 4}")));
}

TEST_F(BuilderTest, ChannelsMoveLastAndBack) {
  const Value last = b.to_channels_last(input({n, 3, 4, 5}));
  EXPECT_EQ(last.shape(), (Dims{n, 4, 5, 3}));
  EXPECT_EQ(b.to_channels_first(last).shape(), (Dims{n, 3, 4, 5}));
}

}  // namespace
}  // namespace ferrule
