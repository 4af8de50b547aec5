// What is known of a graph's values before it runs.
//
// Importers build shape arithmetic from ordinary operators. This interprets those operators, on demand: over
// tensors where all operands are constants, and over short lists of Dim where some are open sizes. So no
// importer has a second version for shapes, and the chains that computed a shape end up unread.
#pragma once

#include "ops/builder.hpp"

namespace ferrule::onnx {

class KnownValues {
 public:
  explicit KnownValues(const Graph& graph) : graph_(graph) {}

  /// The value of a graph's input. It answers `tensor` and `dims`, but never replaces the input.
  void give(Value input, const Tensor& value);

  std::optional<Tensor> tensor(Value value);
  /// The elements, if they are few and are whole numbers.
  std::optional<Dims> dims(Value value);

  /// A short integer or bool list that no input affects, as a constant or dim_values. Otherwise `value`.
  Value simplified(Builder& b, Value value);

 private:
  struct Entry {
    bool reads_input = false;
    bool is_solved = false;
    std::optional<Tensor> tensor;
    std::optional<Dims> dims;
  };

  Entry& entry(Value value);
  const Entry& solved(Value value);
  void solve(const Node& node);
  std::optional<Dims> interpret(const Node& node);
  std::optional<Dims> moved(const Node& node);
  std::optional<Dims> rounded_quotient(Value quotient, Fn rounding);

  const Graph& graph_;
  std::vector<Entry> entries_;  // By node id.
  int64_t evaluated_total_ = 0;
};

/// An i64 tensor with these elements: a constant, or made of dim_values.
Value list_value(Builder& b, const Dims& elements, const Dims& shape);

}  // namespace ferrule::onnx
