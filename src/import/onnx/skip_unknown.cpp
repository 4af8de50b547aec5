#include "import/onnx/skip_unknown.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "import/onnx/blame.hpp"
#include "import/onnx/draft.hpp"
#include "import/onnx/survey.hpp"
#include "import/onnx/translate.hpp"

namespace ferrule::onnx {
namespace {

bool is_named(const std::vector<Port>& ports, const std::string& name) {
  return std::ranges::count(ports, name, &Port::name) > 0;
}

Results cut_out(Builder& b, const Call& call) {
  if (call.operands.empty() || !call.operands[0])
    fail("it cannot be skipped: no operand gives its results a type");
  Graph& graph = call.draft.graph;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const Value operand = call.operands[i];
    const std::string name(call.node.inputs[i]);
    const bool is_computed = operand && !operand.node().inputs().empty();
    if (is_computed && !is_named(graph.outputs(), name)) graph.add_output(name, operand);
  }
  const Type type = call.operands[0].type();
  Values results;
  for (const std::string_view output : call.node.outputs) {
    std::string name(output);
    while (is_named(graph.inputs(), name)) name += '_';
    results.push_back(name.empty() ? Value() : graph.add_input(name, type));
  }
  log(LogLevel::Warning, "node {} ({}) is skipped: its results are inputs of type {}", quote(b.node_name()),
      operator_name(call.node), to_string(type));
  return results;
}

/// A body's inputs are not the model's, and any function may be called from one.
void check_nested_operators(const ModelProto& model, const GraphProto& graph) {
  for (const NodeProto& node : graph.nodes) {
    if (&graph != &model.graph && model.callee(node) == nullptr && importer_of(node) == nullptr)
      fail("unsupported operator {} cannot be skipped inside a subgraph or a function", operator_name(node));
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) check_nested_operators(model, *attribute.graph);
    }
  }
}

Importer importer_or_cut(const NodeProto& node) {
  const Importer importer = importer_of(node);
  return importer != nullptr ? importer : cut_out;
}

}  // namespace

Graph import_skipping_unknown(const ModelFiles& files, const ImportOptions& options) {
  return blaming(files.name(), [&] {
    const ModelProto model = parse_model(files.model()->bytes());
    check_nested_operators(model, model.graph);
    for (const auto& [name, function] : model.functions) check_nested_operators(model, function.body);
    TensorReader tensors(files);
    Graph graph = translate(model, tensors, options, importer_or_cut);
    // The model's own outputs, which were added last, keep their places.
    std::vector<Port> outputs = graph.outputs();
    const size_t own = std::min(model.graph.outputs.size(), outputs.size());
    std::ranges::rotate(outputs, outputs.end() - static_cast<int64_t>(own));
    graph.set_outputs(std::move(outputs));
    return graph;
  });
}

}  // namespace ferrule::onnx
