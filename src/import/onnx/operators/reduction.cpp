// Reductions, running totals and the softmax family.
#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {
namespace {

/// Keeps the axes, with size 1.
using Reduction = Value (*)(Builder& b, Value x, const Ints& axes);

template <ReduceKind Kind>
Value plain(Builder& b, Value x, const Ints& axes) {
  return axes.empty() ? x : b.reduce(Kind, x, axes);
}

constexpr Reduction sum = plain<ReduceKind::Sum>;

Value real(Builder& b, Value x) { return b.cast(x, real_type(x.dtype())); }

Value l1(Builder& b, Value x, const Ints& axes) { return sum(b, b.apply(Fn::Abs, x), axes); }

Value sum_square(Builder& b, Value x, const Ints& axes) {
  return sum(b, b.mul(widen(b, x), widen(b, x)), axes);
}

Value l2(Builder& b, Value x, const Ints& axes) { return b.apply(Fn::Sqrt, sum_square(b, real(b, x), axes)); }

Value log_sum(Builder& b, Value x, const Ints& axes) { return b.apply(Fn::Log, sum(b, real(b, x), axes)); }

Value log_sum_exp(Builder& b, Value x, const Ints& axes) {
  x = real(b, x);
  const Value peak = plain<ReduceKind::Max>(b, x, axes);
  // Shifting by an infinite peak would give NaN.
  const Value shift = b.where(b.apply(Fn::IsInf, peak), b.scalar(x.dtype(), 0), peak);
  return b.add(log_sum(b, b.apply(Fn::Exp, b.sub(x, shift)), axes), shift);
}

Value with_or_without(Builder& b, const Call& call, Value reduced, const Ints& axes) {
  return call.flag("keepdims", true) ? reduced : remove_axes(b, reduced, axes);
}

Value reduce(Builder& b, const Call& call, Reduction reduction) {
  const Value x = call.input(0);
  Ints axes = checked_axes(call.integer_list("axes", 1), x.rank());
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  return with_or_without(b, call, b.cast(reduction(b, x, axes), x.dtype()), axes);
}

template <Reduction R>
Results reduce(Builder& b, const Call& call) {
  return reduce(b, call, R);
}

template <Reduction R>
Results global_pool(Builder& b, const Call& call) {
  const Value x = call.input(0, 2);
  return R(b, x, axis_range(2, x.rank()));
}

Value global_lp_pool(Builder& b, Value x, const Call& call) {
  return lp_norm(b, x, call.integer("p", 2), [&](Value y) { return sum(b, y, axis_range(2, x.rank())); });
}

template <ReduceKind Kind>
Results arg_reduce(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.axis(x.rank(), 0);
  return with_or_without(b, call, b.make(ArgReduce{Kind, axis, call.flag("select_last_index")}, {x}), {axis});
}

template <ScanKind Kind>
Results cumulative(Builder& b, const Call& call) {
  const Ints axes = checked_axes(call.known_integers(1), call.input(0).rank());
  expect_count("the axis", axes.size(), 1);
  const int64_t axis = axes[0];
  const Dim length = call.input(0).dim(axis);
  if (length == 0) return call.input(0);
  const auto oriented = [&](Value x) {
    return call.flag("reverse") ? b.slice(x, axis, length - 1, length, -1) : x;
  };
  const Value totals = b.make(Scan{axis, Kind}, {oriented(call.input(0))});
  const double of_nothing = Kind == ScanKind::Prod ? 1 : 0;
  return oriented(call.flag("exclusive") ? pad_axis(b, totals, axis, 1, -1, of_nothing) : totals);
}

Results cumulative_log_sum_exp(Builder& b, const Call& call) {
  return b.make(Scan{call.axis(call.input(0).rank(), 0), ScanKind::LogSumExp}, {call.input(0)});
}

Value softmax(Builder& b, Value x, int64_t axis) { return b.make(Softmax{axis}, {x}); }

Value log_softmax(Builder& b, Value x, int64_t axis) { return b.make(Softmax{axis, true}, {x}); }

Value hardmax(Builder& b, Value x, int64_t axis) {
  const Value peak = b.make(ArgReduce{ReduceKind::Max, axis}, {x});
  return b.cast(b.apply(Fn::Equal, b.iota(x.shape(), axis), peak), x.dtype());
}

template <Value (*F)(Builder&, Value, int64_t)>
Results along_axis(Builder& b, const Call& call) {
  const Value x = call.input(0);
  if (call.opset >= 13) return F(b, x, call.axis(x.rank(), -1));
  // Earlier opsets take all the axes from `axis` on as one.
  const int64_t axis = call.axis(x.rank(), x.rank() == 1 ? 0 : 1);
  const Value rows = b.reshape(x, joined(sizes_of(x, 0, axis), {product(sizes_of(x, axis, x.rank()))}));
  return b.reshape(F(b, rows, axis), x.shape());
}

}  // namespace

Importers reduction_importers() {
  return {
      {"ArgMax", arg_reduce<ReduceKind::Max>},
      {"ArgMin", arg_reduce<ReduceKind::Min>},
      {"CumProd", cumulative<ScanKind::Prod>},
      {"CumSum", cumulative<ScanKind::Sum>},
      {"GlobalAveragePool", global_pool<plain<ReduceKind::Mean>>},
      {"GlobalLpPool", in_wide_type<global_lp_pool>},
      {"GlobalMaxPool", global_pool<plain<ReduceKind::Max>>},
      {"Hardmax", along_axis<hardmax>},
      {"LogCumSumExp", cumulative_log_sum_exp},
      {"LogSoftmax", along_axis<log_softmax>},
      {"ReduceL1", reduce<l1>},
      {"ReduceL2", reduce<l2>},
      {"ReduceLogSum", reduce<log_sum>},
      {"ReduceLogSumExp", reduce<log_sum_exp>},
      {"ReduceMax", reduce<plain<ReduceKind::Max>>},
      {"ReduceMean", reduce<plain<ReduceKind::Mean>>},
      {"ReduceMin", reduce<plain<ReduceKind::Min>>},
      {"ReduceProd", reduce<plain<ReduceKind::Prod>>},
      {"ReduceSum", reduce<sum>},
      {"ReduceSumSquare", reduce<sum_square>},
      {"Softmax", along_axis<softmax>},
  };
}

}  // namespace ferrule::onnx
