#pragma once

#include <optional>

#include "ops/ops.hpp"

namespace ferrule {

/// Adds nodes to a graph, with NumPy's conveniences spelled out as explicit operators. A call that would
/// change nothing returns its operand; nothing else is simplified here. Sizes that must agree, and cannot be
/// proved to, become guards.
class Builder {
 public:
  explicit Builder(Graph& graph, std::string node_name = {}) : graph_(graph), name_(std::move(node_name)) {}

  Graph& graph() const { return graph_; }
  /// The user's name for the nodes added from now on.
  void set_node_name(std::string name) { name_ = std::move(name); }
  const std::string& node_name() const { return name_; }

  /// Any operator with one result.
  Value make(const Op& op, Values inputs = {});
  void assume_equal(Dim a, Dim b);

  Value constant(Blob value);
  Value constant(const Tensor& value);
  /// Of rank 0.
  Value scalar(DType dtype, double value);
  Value integer(DType dtype, int64_t value);
  /// A broadcast scalar.
  Value full(const Type& type, double value);
  /// i64 positions along `axis`, broadcast to `shape`.
  Value iota(const Dims& shape, int64_t axis);
  Value dim_value(Dim value);

  /// Broadcasts the operands as NumPy does. A symbolic size is assumed not to be a 1 that must broadcast.
  Value apply(Fn fn, Values operands);
  Value apply(Fn fn, Value x) { return apply(fn, Values{x}); }
  Value apply(Fn fn, Value a, Value b) { return apply(fn, Values{a, b}); }
  Value apply(Fn fn, Value a, double b) { return apply(fn, a, scalar(a.dtype(), b)); }
  Value apply(Fn fn, double a, Value b) { return apply(fn, scalar(b.dtype(), a), b); }
  Value add(auto a, auto b) { return apply(Fn::Add, a, b); }
  Value sub(auto a, auto b) { return apply(Fn::Sub, a, b); }
  Value mul(auto a, auto b) { return apply(Fn::Mul, a, b); }
  Value div(auto a, auto b) { return apply(Fn::Div, a, b); }
  Value where(Value condition, Value a, Value b) { return apply(Fn::Where, Values{condition, a, b}); }
  Value cast(Value x, DType to);

  Value reshape(Value x, const Dims& shape);
  Value transpose(Value x, const Ints& perm);
  /// Adds leading axes as needed.
  Value broadcast(Value x, const Dims& shape);
  /// The shape to which NumPy broadcasts both.
  Dims common_shape(const Dims& a, const Dims& b);
  Value slice(Value x, int64_t axis, Dim start, Dim size, int64_t step = 1);
  /// Negative amounts crop.
  Value pad(Value x, const Dims& before, const Dims& after, Value fill);
  Value concat(Values parts, int64_t axis);
  /// Broadcasts the index tensors to one shape.
  Value gather(Value data, int64_t axis, Values indices);

  /// The axes, in any order, stay with size 1.
  Value reduce(ReduceKind kind, Value x, Ints axes);
  /// NumPy's matmul. With a right operand of rank 2, the left one's batch axes join its rows.
  Value matmul(Value a, Value b);

  /// [N, C, spatial...] to [N, spatial..., C], and back.
  Value to_channels_last(Value x);
  Value to_channels_first(Value x);

 private:
  Graph& graph_;
  std::string name_;
};

Ints identity_permutation(int rank);
Ints inverse_permutation(const Ints& perm);
/// `result[i] = items[perm[i]]`.
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Ints& perm) {
  std::vector<T> result;
  result.reserve(perm.size());
  for (int64_t from : perm) result.push_back(items[from]);
  return result;
}

}  // namespace ferrule
