#pragma once

#include "ir/graph.hpp"

namespace ferrule {

/// What a graph takes and returns, and what it assumes of the sizes.
struct Signature {
  struct Entry {
    std::string name;
    Type type;
  };
  std::vector<Entry> inputs, outputs;
  std::vector<Guard> guards;
  FixedInputs fixed_inputs;

  /// The sizes that these inputs, in order, give to the symbols. A wrong count, type or shape, a size outside
  /// its symbol's range, a failed guard and another value for a fixed input are InputErrors.
  Bindings bind(const Tensors& tensors) const;
};

/// Checks those whose symbols are all bound. A failure is an InputError.
void check_guards(const std::vector<Guard>& guards, const Bindings& bindings);

Signature signature_of(const Graph& graph);

}  // namespace ferrule
