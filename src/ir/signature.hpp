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

  /// The sizes that these inputs, in order, give to the symbols. A wrong count, type or shape, a size outside
  /// its symbol's range and a failed guard are InputErrors.
  Bindings bind(const Tensors& tensors) const;
};

Signature signature_of(const Graph& graph);

}  // namespace ferrule
