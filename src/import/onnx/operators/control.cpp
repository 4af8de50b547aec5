// Operators that only choose or pass on values.
#include <algorithm>

#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {
namespace {

Results identity(Builder&, const Call& call) { return call.input(0); }

/// A condition on open sizes is taken to be what it is when they are all equal and ordinary, under a guard.
/// Exporters test for special cases: a size of 1, or two sizes that differ.
bool decide(Builder& b, Dim condition) {
  constexpr int64_t ordinary_size = 64;
  const Dim typical = substitute(condition, [&](Dim symbol) {
    const Interval range = symbol.bounds();
    return Dim(std::clamp(ordinary_size, range.min, range.max));
  });
  const bool holds = typical != 0;
  b.graph().assume(
      holds ? condition - 1 : -condition,
      format("node {} (If) was compiled for its {} branch; compile with fixed sizes for the other",
             quote(b.node_name()), holds ? "then" : "else"));
  return holds;
}

Results choose_branch(Builder& b, const Call& call) {
  const std::string_view name = decide(b, call.known_dim(0)) ? "then_branch" : "else_branch";
  const auto& branch = call.attribute(name).graph;
  if (!branch) fail("attribute {} must be a graph", quote(name));
  return call.inline_graph(*branch);
}

}  // namespace

Importers control_importers() {
  return {
      {"Identity", identity},
      {"If", choose_branch},
  };
}

}  // namespace ferrule::onnx
