#include "random_graph.hpp"

#include <cmath>

#include "ops/builder.hpp"
#include "ops/random_tensor.hpp"
#include "support/dice.hpp"

namespace ferrule {
namespace {

class Grower {
 public:
  explicit Grower(uint64_t seed)
      : dice_(seed), dtype_(dice_.pick({DType::F32, DType::F32, DType::I32, DType::I64})) {
    Dims shape = to_dims({dice_.pick({1, 2, 3, 8}), dice_.pick({2, 5, 6}), dice_.pick({1, 4, 7, 12, 40})});
    if (seed % 2 == 1) {
      const Ints axes = dice_.permutation(3);
      shape[axes[0]] = Dim::symbol("n");
      if (dice_.one_in(2)) shape[axes[1]] = Dim::symbol("m", {.min = 0});
    }
    values_.push_back(input({dtype_, shape}));
  }

  Graph grow() && {
    static const std::vector moves{&Grower::transpose, &Grower::reshape, &Grower::reshape,   &Grower::slice,
                                   &Grower::pad,       &Grower::concat,  &Grower::broadcast, &Grower::gather,
                                   &Grower::unary,     &Grower::binary,  &Grower::binary,    &Grower::reduce,
                                   &Grower::center,    &Grower::scan,    &Grower::pool,      &Grower::matmul,
                                   &Grower::convolve};
    for (int64_t left = dice_.roll(3, 12); left > 0; --left) {
      const Value x = dice_.one_in(5) ? dice_.pick(values_) : values_.back();
      const Value y = (this->*dice_.pick(moves))(x);
      if (y.rank() <= 5 && most_elements(y) <= 5000) values_.push_back(y);
    }
    graph_.add_output("last", values_.back());
    for (int64_t i = dice_.roll(0, 2); i > 0; --i)
      graph_.add_output(format("other{}", i), dice_.pick(values_));
    graph_.remove_dead();
    return std::move(graph_);
  }

 private:
  static int64_t most_elements(Value x) {
    return x.type().size().evaluate({{"n", largest_random_size}, {"m", largest_random_size}});
  }

  Value input(const Type& type) { return graph_.add_input(format("x{}", graph_.inputs().size()), type); }
  int64_t any_axis(Value x) { return dice_.roll(0, x.rank() - 1); }

  /// A new input or constant.
  Value fresh(const Dims& shape) {
    if (!is_static(shape) || dice_.one_in(3)) return input({dtype_, shape});
    return b_.constant(random_tensor(DType::I8, evaluate(shape), dice_.roll(0, 99)).cast(dtype_));
  }

  /// So that neither sums of sums nor the extreme of nothing leave the exact range.
  Value clamped(Value x) { return b_.apply(Fn::Min, b_.apply(Fn::Max, x, -500), 500); }

  /// A value that broadcasts to the shape of `x`.
  Value partner(Value x) {
    const Value other = dice_.pick(values_);
    if (other.type().size() == x.type().size() && !dice_.one_in(3)) return b_.reshape(other, x.shape());
    Dims shape = x.shape();
    for (Dim& size : shape) size = dice_.one_in(2) ? 1 : size;
    return fresh(shape);
  }

  Value transpose(Value x) { return b_.transpose(x, dice_.permutation(x.rank())); }

  Value reshape(Value x) {
    Dims shape = x.shape();
    const int64_t axis = any_axis(x), factor = dice_.roll(1, 4);
    if (dice_.one_in(3)) return b_.reshape(x, permuted(shape, dice_.permutation(x.rank())));
    if (axis > 0 && dice_.one_in(2)) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (known_multiple(shape[axis], factor)) {
      shape[axis] = floor_div(shape[axis], factor);
      shape.insert(shape.begin() + axis + dice_.roll(0, 1), factor);
    }
    return b_.reshape(x, shape);
  }

  Value slice(Value x) {
    const int64_t axis = any_axis(x), step = dice_.pick({1, 1, 2, 3, -1, -2});
    const Dim length = x.dim(axis), skipped = known_le(1, length) && length != 1 ? dice_.roll(0, 1) : 0;
    return b_.slice(x, axis, step > 0 ? skipped : length - 1 - skipped,
                    ceil_div(length - skipped, std::abs(step)), step);
  }

  Value pad(Value x) {
    Dims before(x.rank()), after(x.rank());
    before[any_axis(x)] = dice_.roll(0, 2);
    after[any_axis(x)] = dice_.roll(1, 3);
    return b_.pad(x, before, after,
                  dice_.one_in(4) ? input({dtype_, {}}) : b_.integer(dtype_, dice_.roll(-1, 1)));
  }

  Value concat(Value x) {
    const int64_t axis = any_axis(x);
    Dims shape = x.shape();
    shape[axis] = dice_.roll(0, 3);
    const Values parts{x, b_.broadcast(partner(x), x.shape()), input({dtype_, shape})};
    return b_.concat(permuted(parts, dice_.permutation(static_cast<int>(dice_.roll(2, 3)))), axis);
  }

  Value broadcast(Value x) {
    Dims shape = x.shape();
    const auto added = shape.insert(shape.begin() + dice_.roll(0, x.rank()), 1);
    x = b_.reshape(x, shape);
    *added = dice_.pick(values_[0].shape());
    return b_.broadcast(x, shape);
  }

  Value gather(Value x) {
    const int64_t axis = any_axis(x);
    if (!known_le(1, x.dim(axis))) return x;
    return b_.gather(x, axis, {input({DType::I64, to_dims(dice_.rolls(dice_.roll(1, 2), 1, 4))})});
  }

  Value unary(Value x) {
    if (dice_.one_in(4)) return b_.add(x, b_.cast(b_.iota(x.shape(), any_axis(x)), dtype_));
    return b_.apply(dice_.pick({Fn::Neg, Fn::Abs, Fn::Relu, Fn::Sign}), x);
  }

  Value binary(Value x) {
    const Value y = partner(x);
    if (dice_.one_in(5)) return b_.where(b_.apply(Fn::Less, x, y), b_.apply(Fn::Neg, y), x);
    if (dice_.one_in(5)) return b_.mul(x, b_.apply(Fn::Sign, y));
    return b_.apply(dice_.pick({Fn::Add, Fn::Sub, Fn::Min, Fn::Max}), x, y);
  }

  Value reduce(Value x) {
    const Ints axes{any_axis(x), any_axis(x)};
    const ReduceKind kind = dice_.pick({ReduceKind::Sum, ReduceKind::Max, ReduceKind::Min});
    if (dice_.one_in(6) && known_le(1, x.dim(axes[0]))) {
      return b_.cast(b_.make(ArgReduce{ReduceKind::Max, axes[0], dice_.one_in(2)}, {x}), dtype_);
    }
    return clamped(b_.reduce(kind, x, axes));
  }

  Value center(Value x) { return b_.sub(x, reduce(x)); }
  Value scan(Value x) { return clamped(b_.make(Scan{any_axis(x)}, {x})); }

  /// With room for a window of 2 in any input.
  Window window_over(Value x) {
    const int rank = x.rank() - 2;
    Window window{dice_.rolls(rank, 1, 2), Ints(rank, 1), to_dims(dice_.rolls(rank, 0, 1)), {}};
    for (int i = 0; i < rank; ++i)
      window.pad_after.emplace_back(known_le(2, x.dim(i + 1)) ? dice_.roll(0, 1) : 1);
    return window;
  }

  Value pool(Value x) {
    if (x.rank() < 3) return x;
    const ReduceKind kind = dice_.pick({ReduceKind::Sum, ReduceKind::Max});
    return clamped(b_.make(WindowReduce{kind, dice_.rolls(x.rank() - 2, 1, 2), window_over(x)}, {x}));
  }

  /// What follows a contraction before the clamp may become its epilogue.
  Value finished(Value x) {
    for (int64_t left = dice_.roll(0, 2); left > 0; --left) x = dice_.one_in(3) ? unary(x) : binary(x);
    return clamped(x);
  }

  Value matmul(Value x) {
    if (x.rank() < 2 || !dice_.one_in(3))
      return finished(b_.matmul(x, fresh({x.dim(-1), dice_.pick({1, 3, 8})})));
    Ints perm = identity_permutation(x.rank());
    std::swap(perm.back(), perm.end()[-2]);
    return finished(b_.matmul(x, b_.transpose(b_.broadcast(partner(x), x.shape()), perm)));
  }

  Value convolve(Value x) {
    if (x.rank() < 3 || !x.dim(-1).is_constant() || x.dim(-1) == 0) return x;
    const int64_t channels = x.dim(-1).value(),
                  groups = dice_.pick<int64_t>({1, 1, channels, 2 - channels % 2});
    Dims weights = to_dims(dice_.rolls(x.rank(), 1, 2));
    weights.front() = groups * dice_.pick({1, 2, 8});
    weights.back() = channels / groups;
    return finished(b_.make(Conv{window_over(x), groups}, {x, fresh(weights)}));
  }

  Dice dice_;
  DType dtype_;
  Graph graph_;
  Builder b_{graph_};
  Values values_;
};

}  // namespace

Graph random_graph(uint64_t seed) { return Grower(seed).grow(); }

}  // namespace ferrule
