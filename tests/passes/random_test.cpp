// Seeded random graphs give the same results after the passes. They are in f64, where a rewrite that only
// changes rounding hardly shows.
#include <algorithm>

#include "ops/builder.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "passes/pipeline.hpp"
#include "support/compare.hpp"
#include "support/dice.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

class GraphMaker {
 public:
  GraphMaker(Graph& graph, uint64_t seed) : b_(graph), dice_(seed) {}

  void fill() {
    Graph& graph = b_.graph();
    const Dim batch = Dims{1, 2, Dim::symbol("n")}[below(3)];
    Values values = {graph.add_input("x", {DType::F64, {batch, 1 + below(4), 1 + below(4), 2 + below(3)}})};
    for (int i = 0; i < 10; ++i) {
      const Value x = below(5) == 0 ? values[below(std::ssize(values))] : values.back();
      values.push_back(below(2) == 0 ? moved(x) : computed(x, values));
    }
    graph.add_output("y", values.back());
    graph.add_output("z", values[below(std::ssize(values))]);
  }

 private:
  int64_t below(int64_t limit) { return dice_.roll(0, limit - 1); }

  Value constant(const Shape& shape) { return b_.constant(random_tensor(DType::F64, shape, below(1000))); }

  /// One number for each place along `axis`, or one for all.
  Value along(Value x, int64_t axis) {
    Shape shape(x.rank(), 1);
    shape[axis] = x.dim(axis).constant().value_or(1);
    return below(4) == 0 ? b_.scalar(DType::F64, static_cast<double>(below(3))) : constant(shape);
  }

  Value moved(Value x) {
    const int64_t axis = below(x.rank());
    const int64_t size = x.dim(axis).constant().value_or(1);
    const int64_t start = below(size);
    Dims shape = x.shape();
    switch (below(8)) {
      case 0: {
        Ints perm = identity_permutation(x.rank());
        std::swap(perm[axis], perm[below(x.rank())]);
        return b_.transpose(x, perm);
      }
      case 1:
        if (axis == 0) return x;
        shape[axis - 1] *= shape[axis];
        shape.erase(shape.begin() + axis);
        return b_.reshape(x, shape);
      case 2: {
        const int64_t factor = size % 2 == 0 ? 2 : 1;
        shape[axis] = floor_div(shape[axis], factor);
        shape.insert(shape.begin() + axis + below(2), factor);
        return b_.reshape(x, shape);
      }
      case 3: std::ranges::replace(shape, Dim(1), Dim(1 + below(2))); return b_.broadcast(x, shape);
      case 4:
        return below(2) == 0 ? b_.slice(x, axis, start, size - start)
                             : b_.slice(x, axis, start, start / 2 + 1, -2);
      case 5: return b_.concat({x, below(2) == 0 ? x : b_.apply(Fn::Neg, x)}, axis);
      case 6: {
        const Ints places = {start - size * below(2), below(size), below(size)};
        return b_.gather(x, axis, {b_.constant(Tensor::from_integers(DType::I64, {3}, places))});
      }
      default: {
        Dims amounts(x.rank(), 0);
        amounts[axis] = 1;
        return b_.pad(x, amounts, amounts, b_.scalar(DType::F64, static_cast<double>(below(2))));
      }
    }
  }

  Value computed(Value x, const Values& earlier) {
    const int64_t axis = below(2) == 0 ? x.rank() - 1 : below(x.rank());
    switch (below(8)) {
      case 0: return b_.add(along(x, axis), x);
      case 1: return b_.mul(x, along(x, axis));
      case 2: return b_.sub(x, *std::ranges::find(earlier, x.shape(), &Value::shape));
      case 3: return b_.reduce(ReduceKind::Max, x, {axis});
      case 4: return b_.make(Softmax{axis}, {x});
      case 5: return x.dim(-1).is_constant() ? b_.matmul(x, constant({x.dim(-1).value(), 2})) : x;
      default: return convolved(x);
    }
  }

  Value convolved(Value x) {
    if (x.rank() < 3 || x.rank() > 5 || !x.dim(1).is_constant()) return x;
    const int rank = x.rank() - 2;
    Shape taps(x.rank(), 1 + below(3));
    taps.front() = 1 + below(3);
    taps.back() = x.dim(1).value();
    const Conv conv{{Ints(rank, 1 + below(3)), Ints(rank, 1), Dims(rank, taps[1] - 1), Dims(rank, below(2))}};
    return b_.to_channels_first(b_.make(conv, {b_.to_channels_last(x), constant(taps)}));
  }

  Builder b_;
  Dice dice_;
};

TEST(RandomGraphs, KeepTheirResults) {
  for (int seed = 0; seed < seed_count(1000); ++seed) {
    Graph before;
    GraphMaker(before, seed).fill();
    Graph after = before.clone();
    optimize(after, {.channel_alignment = seed % 2 == 0 ? 1 : 32});
    const Tensors inputs = random_inputs(before);
    ASSERT_TRUE(is_close(evaluate(after, inputs), evaluate(before, inputs), tolerance_for(DType::F64)))
        << "seed " << seed << "\n"
        << print_graph(before) << "became\n"
        << print_graph(after);
  }
}

}  // namespace
}  // namespace ferrule
