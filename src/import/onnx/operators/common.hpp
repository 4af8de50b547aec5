// What several families of importers need.
#pragma once

#include "import/onnx/operators/table.hpp"

namespace ferrule::onnx {

/// Counts from 0. A negative axis counts from the end.
int64_t checked_axis(int64_t axis, int rank);
/// Also refuses an axis that comes twice. The order stays.
Ints checked_axes(Ints axes, int rank);
/// `first`, ... `last - 1`.
Ints axis_range(int64_t first, int64_t last);

void expect_count(std::string_view what, size_t found, size_t expected);
int64_t expect_positive(std::string_view what, int64_t value);
/// Refuses a negative size, or guards against one.
void expect_sizes(Builder& b, std::string_view what, const Dims& sizes);
/// `x` with this very shape. Its own must be equal, which may take a guard.
Value expect_shape(Builder& b, std::string_view what, Value x, const Dims& shape);
/// `size / parts`, which must be whole.
Dim exact_quotient(Builder& b, std::string_view what, Dim size, Dim parts);

/// The sizes from `first` up to `last`.
Dims sizes_of(Value x, int64_t first, int64_t last);
Dims joined(Dims front, const Dims& back);
Value remove_axes(Builder& b, Value x, const Ints& axes);
/// Appends axes of size 1, so that the first axis of `x` broadcasts along `axis` of a tensor of this rank.
Value aligned_to(Builder& b, Value x, int64_t axis, int rank);
/// Repeats each element along the axis `each` times, and the whole axis `whole` times.
Value repeat_axis(Builder& b, Value x, int64_t axis, Dim whole, Dim each);
/// Pads one axis. Negative amounts crop.
Value pad_axis(Builder& b, Value x, int64_t axis, Dim before, Dim after, double fill);
/// The slices along a last axis of fixed size, each without that axis.
Values components(Builder& b, Value x);
/// An input of integers, as i64.
Value index_input(Builder& b, const Call& call, size_t i, int min_rank, int max_rank);
/// f64[].
inline Value size_value(Builder& b, Dim size) { return b.cast(b.dim_value(size), DType::F64); }
/// i64[size]: 0, 1, 2, ...
inline Value positions(Builder& b, Dim size) { return b.iota({size}, 0); }

/// The float type in which to compute with elements of any type.
inline DType real_type(DType dtype) { return is_float(dtype) ? widened(dtype) : DType::F64; }
inline Value widen(Builder& b, Value x) { return b.cast(x, widened(x.dtype())); }
inline Value clamp(Builder& b, Value x, auto low, auto high) {
  return b.apply(Fn::Min, b.apply(Fn::Max, x, low), high);
}
inline Value scaled(Builder& b, Value x, double factor) { return factor == 1 ? x : b.mul(x, factor); }

/// A formula of the first input, as an importer. A narrow float is rounded once, at the end.
template <Value (*Formula)(Builder&, Value, const Call&)>
Results in_wide_type(Builder& b, const Call& call) {
  return b.cast(Formula(b, widen(b, call.input(0)), call), call.input(0).dtype());
}

/// `sum(|x|^p)^(1/p)`.
Value lp_norm(Builder& b, Value x, int64_t p, const std::function<Value(Value)>& sum);

}  // namespace ferrule::onnx
