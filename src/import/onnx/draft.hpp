#pragma once

#include "import/onnx/known_values.hpp"

namespace ferrule::onnx {

/// A graph that is being imported: the model's own, or a body within another draft.
class Draft {
 public:
  explicit Draft(Symbols& symbols) : known(graph, symbols) {}
  explicit Draft(Draft* outer) : known(graph, outer->known.symbols()), outer_(outer) {}
  Draft(const Draft&) = delete;

  /// A value of this draft or of one around it, as a value of this one. A weight is repeated here, so that
  /// it can be folded and packed; anything else becomes a further input.
  Value use(Value value);
  /// The outer draft's values that those further inputs stand for.
  const Values& captures() const { return captures_; }
  /// The names of the model's inputs that a value of this draft is computed from.
  std::set<std::string> inputs_behind(Value value) const;

  Body finish(const Values& outputs);

  Graph graph;
  KnownValues known;

 private:
  Draft* outer_ = nullptr;
  Values captures_;
  /// By the outer draft's value.
  std::unordered_map<Value, Value> used_;
};

}  // namespace ferrule::onnx
