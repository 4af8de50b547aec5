// Operators that only choose or pass on values.
#include <algorithm>

#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {
namespace {

Results identity(Builder&, const Call& call) { return call.input(0); }

Results dropout(Builder& b, const Call& call) {
  const bool trains = call.has_input(2) && call.known_dim(2) != 0;
  if (trains && (!call.has_input(1) || call.known_reals(1) != std::vector{0.0})) {
    fail("training mode is not supported; export the model in evaluation mode");
  }
  const Value x = call.input(0);
  return {x, b.full({call.opset < 10 ? x.dtype() : DType::Bool, x.shape()}, 1)};
}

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
      {"Dropout", dropout},
      {"Identity", identity},
      {"If", choose_branch},
  };
}

}  // namespace ferrule::onnx
