// The tiled and blocked loops against definitions that work an element at a time.
#include <numeric>

#include "ops/builder.hpp"
#include "ops/evaluate.hpp"
#include "support/compare.hpp"
#include "support/dice.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

Tensor run(const Op& op, const Tensors& inputs) { return evaluate(op, inputs)[0]; }

double dot(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = a.to_reals(), right = b.to_reals();
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

/// `result[i] = x[first + sum(i * strides)]`.
Tensor walk(const Tensor& x, const Shape& shape, const Ints& strides, int64_t first) {
  const Ints source = x.to_integers(), dense = dense_strides(shape);
  Ints values(element_count(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    int64_t at = first;
    for (size_t axis = 0; axis < shape.size(); ++axis) at += i / dense[axis] % shape[axis] * strides[axis];
    values[i] = source[at];
  }
  return Tensor::from_integers(x.dtype(), shape, values);
}

Window random_window(Dice& dice, int rank) {
  return {dice.rolls(rank, 1, 3), dice.rolls(rank, 1, 2), to_dims(dice.rolls(rank, 0, 3)),
          to_dims(dice.rolls(rank, 0, 3))};
}

Shape framed(int64_t first, Shape middle, int64_t last) {
  middle.insert(middle.begin(), first);
  middle.push_back(last);
  return middle;
}

TEST(Property, TransposesAndSlicesMoveEachElement) {
  for (int seed = 0; seed < seed_count(100); ++seed) {
    Dice dice(seed);
    Shape shape = dice.rolls(dice.roll(2, 4), 1, 4);
    shape[dice.roll(0, 1)] = dice.roll(1, 300);
    shape.back() = dice.pick({1, 3, 33, 150});
    const Tensor x =
        random_tensor(dice.pick({DType::I8, DType::I16, DType::I32, DType::I64}), shape, seed, -99, 99);
    const Ints strides = dense_strides(shape), perm = dice.permutation(x.rank());
    EXPECT_TRUE(
        is_close(run(Transpose{perm}, {x}), walk(x, permuted(shape, perm), permuted(strides, perm), 0)))
        << seed;

    Slice slice;
    Ints stepped;
    int64_t first = 0;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t start = dice.roll(0, shape[axis] - 1), step = dice.pick({1, 1, -1, 2, -3});
      slice.starts.emplace_back(start);
      slice.sizes.emplace_back((step > 0 ? shape[axis] - 1 - start : -start) / step + 1);
      slice.steps.push_back(step);
      stepped.push_back(step * strides[axis]);
      first += start * strides[axis];
    }
    EXPECT_TRUE(is_close(run(slice, {x}), walk(x, evaluate(slice.sizes), stepped, first))) << seed;
  }
}

TEST(Property, MatMulIsASumOfProducts) {
  for (int seed = 0; seed < seed_count(30); ++seed) {
    Dice dice(seed);
    const int64_t batch = dice.roll(1, 3), m = dice.roll(1, 20), k = dice.roll(0, 40), n = dice.roll(1, 50);
    const Tensor a = random_tensor(DType::I32, {batch, m, k}, seed),
                 b = random_tensor(DType::I32, {batch, k, n}, ~seed);
    const Broadcast all{{batch, m, k, n}};
    const Tensor products = run(Elementwise{Fn::Mul}, {run(all, {a.reshaped({batch, m, k, 1})}),
                                                       run(all, {b.reshaped({batch, 1, k, n})})});
    const Tensor sums = run(Reduce{ReduceKind::Sum, {2}}, {products}).reshaped({batch, m, n});
    EXPECT_TRUE(is_close(run(MatMul{}, {a, b}), sums)) << seed;
    EXPECT_TRUE(is_close(run(MatMul{}, {a.cast(DType::F32), b.cast(DType::F32)}), sums.cast(DType::F32), 0))
        << seed;
  }
}

/// <conv(x, w), y> = <x, conv_transpose(y, w)>. Small whole numbers make it exact.
TEST(Property, ConvTransposeIsTheAdjointOfConv) {
  for (int seed = 0; seed < seed_count(60); ++seed) {
    Dice dice(seed);
    const int rank = static_cast<int>(dice.roll(1, 3));
    const int64_t groups = dice.roll(1, 3), depth = dice.roll(1, 3), filters = groups * dice.pick({1, 2, 17});
    const auto whole = [&](const Shape& shape) {
      return random_tensor(DType::I8, shape, dice.roll(0, 999)).cast(DType::F64);
    };
    const Tensor x = whole(framed(dice.roll(1, 2), dice.rolls(rank, 5, 7), groups * depth));
    const Tensor w = whole(framed(filters, dice.rolls(rank, 1, 3), depth));
    Window window = random_window(dice, rank);
    const Tensor forward = run(Conv{window, groups}, {x, w}), y = whole(forward.shape());
    for (int i = 0; i < rank; ++i) {
      const int64_t reached =
          (y.shape()[i + 1] - 1) * window.strides[i] + (w.shape()[i + 1] - 1) * window.dilations[i] + 1;
      window.pad_after[i] = reached - window.pad_before[i] - x.shape()[i + 1];
    }
    const Tensor backward = run(ConvTranspose{window, groups}, {y, w});
    ASSERT_EQ(backward.shape(), x.shape()) << seed;
    EXPECT_EQ(dot(forward, y), dot(x, backward)) << seed;
  }
}

/// Targets run decompositions in the operands' own type, where the evaluator uses f64.
TEST(Property, DecompositionsAreAccurateInNarrowTypes) {
  for (DType dtype : {DType::F16, DType::BF16, DType::F32}) {
    const Tensor small = random_tensor(dtype, {2, 4, 9, 40}, 1),
                 large = random_tensor(dtype, small.shape(), 2, 100, 400);
    const std::vector<std::pair<Op, Tensors>> cases{{Softmax{3}, {large}},
                                                    {Softmax{1, true}, {large}},
                                                    {Normalize{{2, 3}}, {large}},
                                                    {ArgReduce{ReduceKind::Max, 3}, {large}},
                                                    {Attention{0.2, true}, {small, small, small}}};
    for (const auto& [op, inputs] : cases) {
      Graph graph;
      Values operands;
      for (const Tensor& x : inputs)
        operands.push_back(graph.add_input(format("x{}", operands.size()), type_of(x)));
      graph.add_output("y", op.kind().decompose(op, graph, operands, "")[0]);
      EXPECT_TRUE(is_close(evaluate(graph, inputs), evaluate(op, inputs))) << op.name() << name_of(dtype);
    }
  }
}

}  // namespace
}  // namespace ferrule
