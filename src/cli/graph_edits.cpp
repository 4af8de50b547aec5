#include "cli/graph_edits.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/quantization.hpp"

namespace ferrule::cli {
namespace {

/// `results_for` gives what stands for a node, from what stands for its operands.
Graph copy_with(const Graph& graph, const std::function<Values(Graph&, const Node&, Values)>& results_for) {
  Graph copy;
  std::unordered_map<Value, Value> copies;
  for (const auto& [name, value] : graph.inputs()) copies[value] = copy.add_input(name, value.type());
  copy.assume_as(graph);
  for (const Node* node : graph.sorted()) {
    if (node->is<Parameter>()) continue;
    Values operands;
    for (const Value operand : node->inputs()) operands.push_back(copies.at(operand));
    const Values results = results_for(copy, *node, std::move(operands));
    for (const Value value : node->outputs()) copies[value] = results[value.index()];
  }
  for (const auto& [name, value] : graph.outputs()) copy.add_output(name, copies.at(value));
  copy.remove_dead();
  return copy;
}

bool is_rounded(DType dtype) { return is_float(dtype) && !is_storage_type(dtype); }

/// Any other operator, such as a bitcast, keeps the types that it has in the model.
bool takes_double(const Node& node) {
  return node.is<Elementwise>() || node.is<Reshape>() || node.is<Transpose>() || node.is<Broadcast>() ||
         node.is<Slice>() || node.is<Pad>() || node.is<Concat>() || node.is<Gather>() || node.is<Reduce>() ||
         node.is<Scan>() || node.is<WindowReduce>() || node.is<MatMul>() || node.is<Conv>() ||
         node.is<ConvTranspose>() || node.is<Softmax>() || node.is<Normalize>() || node.is<ArgReduce>() ||
         node.is<Attention>();
}

}  // namespace

Graph with_constants_as_inputs(const Graph& graph, std::map<std::string, Tensor>& given) {
  int count = 0;
  return copy_with(graph, [&](Graph& into, const Node& node, Values operands) -> Values {
    if (!node.is<Constant>()) return into.add(node.op(), std::move(operands), node.name()).outputs();
    std::string name = format("literal{}", count++);
    while (std::ranges::count(graph.inputs(), name, &Port::name) > 0) name += '_';
    given[name] = node.attrs<Constant>().value.load();
    return {into.add_input(name, node.output().type())};
  });
}

Graph in_double(const Graph& graph) {
  return copy_with(graph, [](Graph& into, const Node& node, Values operands) -> Values {
    Builder b(into, node.name());
    if (node.is<Cast>() && is_rounded(node.output().dtype())) return {b.cast(operands[0], DType::F64)};
    if (const Node* quantize = node.is<Dequantize>() ? operands[0].producer<Quantize>() : nullptr) {
      const Value rounded = quantize->input(0);
      const Node* cast = rounded.producer<Cast>();
      return {b.cast(cast != nullptr ? cast->input(0) : rounded, DType::F64)};
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      const DType declared = node.input(i).dtype();
      operands[i] = b.cast(operands[i], is_rounded(declared) && takes_double(node) ? DType::F64 : declared);
    }
    return into.add(node.op(), std::move(operands), node.name()).outputs();
  });
}

}  // namespace ferrule::cli
