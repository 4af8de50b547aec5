#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel.hpp"
#include "ops/builder.hpp"
#include "ops/loops/loops.hpp"
#include "ops/loops/scalar_math.hpp"
#include "ops/loops/strided_copy.hpp"
#include "ops/loops/window_taps.hpp"

namespace ferrule {
namespace {

Fn combiner(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::Max: return Fn::Max;
    case ReduceKind::Min: return Fn::Min;
    case ReduceKind::Prod: return Fn::Mul;
    default: return Fn::Add;
  }
}

Tensor identity(ReduceKind kind, DType type) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  // Infinities saturate to an integer type's ends, but both are true as a bool.
  if (kind == ReduceKind::Max) return Tensor::from_reals(type, {}, {type == DType::Bool ? 0 : -infinity});
  if (kind == ReduceKind::Min) return Tensor::from_reals(type, {}, {infinity});
  return Tensor::from_reals(type, {}, {kind == ReduceKind::Prod ? 1.0 : 0.0});
}

/// Side-by-side reductions, each fed one element of every run that is absorbed.
template <class T>
class Lanes {
 public:
  Lanes(ReduceKind kind, const Tensor& source) : kind_(kind), source_(source) {
    identity(kind, source.dtype()).read(0, std::span(&identity_, 1));
  }

  void reset(int64_t count) {
    totals_.assign(count, identity_);
    run_.resize(count);
  }

  void absorb(int64_t first) {
    source_.read(first, std::span(run_));
    apply_to_each(combiner(kind_), source_.dtype(), totals_, run_.data());
  }

  /// A mean is over `terms` elements.
  void write(const Tensor& output, int64_t first, int64_t terms = 1) {
    if (kind_ == ReduceKind::Mean) {
      std::ranges::fill(run_, static_cast<T>(terms));
      apply_to_each(Fn::Div, source_.dtype(), totals_, run_.data());
    }
    output.write(first, totals_);
  }

 private:
  ReduceKind kind_;
  const Tensor& source_;
  T identity_ = 0;
  std::vector<T> totals_, run_;
};

/// Calls `body(lanes, i)` for each i below `count`, where one call reads about `cost` elements.
void for_each_with_lanes(ReduceKind kind, const Tensor& source, int64_t count, int64_t cost, auto body) {
  parallel_for(count, elements_per_thread / (cost + 1) + 1, [&](int64_t begin, int64_t end) {
    const auto loop = [&](auto lanes) {
      for (int64_t i = begin; i < end; ++i) body(lanes, i);
    };
    is_float(source.dtype()) ? loop(Lanes<double>(kind, source)) : loop(Lanes<int64_t>(kind, source));
  });
}

Tensor with_axes_first(const Tensor& x, Ints axes) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
  }
  Tensor moved(x.dtype(), permuted(x.shape(), axes));
  copy_strided(moved.shape(), {x, permuted(dense_strides(x.shape()), axes)}, {moved});
  return moved;
}

double log_add_exp(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return a + b;
  const double high = std::max(a, b);
  return std::isinf(high) ? high : high + std::log1p(std::exp(std::min(a, b) - high));
}

}  // namespace

void run_loops(const Reduce& op, const Operands& at) {
  constexpr int64_t block = 256;
  const Tensor x = with_axes_first(at.inputs[0], op.axes);
  const int64_t results = at.output.size(), terms = x.size() / results;
  for_each_with_lanes(op.reduction, x, (results + block - 1) / block, terms * block,
                      [&](auto& lanes, int64_t i) {
                        const int64_t first = i * block;
                        lanes.reset(std::min(block, results - first));
                        for (int64_t term = 0; term < terms; ++term) lanes.absorb(term * results + first);
                        lanes.write(at.output, first, terms);
                      });
}

void run_loops(const Scan& op, const Operands& at) {
  const Tensor& x = at.inputs[0];
  const int64_t run = size_of_axes(x, op.axis + 1, x.rank()), plane = run * x.shape()[op.axis];
  if (op.total == ScanKind::LogSumExp) {
    std::vector<double> totals = x.to_reals();
    for (int64_t i = 0; i < x.size(); ++i) {
      if (i % plane >= run) totals[i] = log_add_exp(totals[i - run], totals[i]);
    }
    return at.output.write(0, totals);
  }
  const ReduceKind kind = op.total == ScanKind::Sum ? ReduceKind::Sum : ReduceKind::Prod;
  for_each_with_lanes(kind, x, x.size() / plane, plane, [&](auto& lanes, int64_t i) {
    lanes.reset(run);
    for (int64_t first = i * plane; first < (i + 1) * plane; first += run) {
      lanes.absorb(first);
      lanes.write(at.output, first);
    }
  });
}

void run_loops(const WindowReduce& op, const Operands& at) {
  const int64_t channels = at.output.shape().back(), terms = element_count(op.size);
  const int64_t line = at.output.shape()[at.output.rank() - 2], lines = at.output.size() / channels / line;
  for_each_with_lanes(op.reduction, at.inputs[0], lines, line * channels * terms,
                      [&](auto& lanes, int64_t i) {
                        WindowTaps taps(op.window, op.size, at);
                        for (int64_t pixel = i * line; pixel < (i + 1) * line; ++pixel) {
                          lanes.reset(channels);
                          for (int64_t tap : taps.under(pixel)) {
                            if (tap != WindowTaps::padding) lanes.absorb(tap * channels);
                          }
                          lanes.write(at.output, pixel * channels, terms);
                        }
                      });
}

}  // namespace ferrule
