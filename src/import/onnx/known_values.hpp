// What is known of a graph's values before it runs.
//
// Importers build shape arithmetic from ordinary operators. This interprets those operators, on demand: over
// tensors where all operands are constants, and over short lists of Dim where some are open sizes. So no
// importer has a second version for shapes, and the chains that computed a shape end up unread. Where a chain
// starts at data, the host reads that data into new symbols, and the rest is again a list of Dim.
#pragma once

#include <deque>
#include <unordered_map>

#include "import/onnx/symbols.hpp"
#include "ops/builder.hpp"

namespace ferrule::onnx {

class KnownValues {
 public:
  KnownValues(Graph& graph, Symbols& symbols) : graph_(graph), symbols_(symbols) {}

  Symbols& symbols() const { return symbols_; }

  /// The value of a graph's input. It never replaces the input, and an answer that rests on it fixes the
  /// input.
  void give(Value input, const Tensor& value);
  /// Knows of a body's input what `outer` knows of the short list that it stands for.
  void inherit(Value input, KnownValues& outer, Value source);

  std::optional<Tensor> tensor(Value value);
  /// The elements, if they are few and are whole numbers.
  std::optional<Dims> dims(Value value);

  /// `dims`, after having the host read what is missing, which must lie in `range`. Nothing unless the value
  /// is a short list of integers or bools.
  std::optional<Dims> read(Builder& b, Value value, Interval range = {});
  /// For a list that the importer has computed: a new symbol for each element, unless no input affects them.
  Dims read_sizes(Builder& b, Value value, Interval range = {.min = 0});

  /// A short integer or bool list that no input affects, as a constant or dim_values. Otherwise `value`.
  Value simplified(Builder& b, Value value);

 private:
  struct Entry {
    bool reads_input = false;
    /// Nothing can be known of it, or of what is computed from it.
    bool is_opaque = false;
    bool is_solved = false;
    /// Every given input that it rests on is fixed.
    bool is_relied_on = false;
    std::optional<Tensor> tensor;
    std::optional<Dims> dims;
  };

  Entry& entry(Value value);
  const Entry& solved(Value value);
  void rely_on(Value value);
  Dims read_parts(Builder& b, Value value, Interval range, int reach);
  Dims read_whole(Builder& b, Value value, Interval range);
  void solve(const Node& node);
  std::optional<Dims> interpret(const Node& node);
  std::optional<Dims> moved(const Node& node);
  std::optional<Dims> rounded_quotient(Value quotient, Fn rounding);

  Graph& graph_;
  Symbols& symbols_;
  std::deque<std::vector<Entry>> entries_;  // By node id and result.
  /// What relying on a known input takes.
  std::unordered_map<Value, std::function<void()>> fixers_;
  int64_t evaluated_total_ = 0;
};

/// An i64 tensor with these elements: a constant, or made of dim_values.
Value list_value(Builder& b, const Dims& elements, const Dims& shape);

/// 1 or 0, as a formula if it cannot be decided.
Dim is_less(Dim a, Dim b);

}  // namespace ferrule::onnx
