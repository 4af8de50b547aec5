#include "ops/evaluate.hpp"

#include "ir/signature.hpp"
#include "ir/size_fields.hpp"
#include "ops/ops.hpp"

namespace ferrule {
namespace {

/// Puts the symbols' values in an operator's attributes.
class BindSizes : public SizeFields {
 public:
  explicit BindSizes(const Bindings& bindings) : bindings_(bindings) {}

  void operator()(std::string_view, Dim& value) override { value = value.evaluate(bindings_); }
  void operator()(std::string_view, Dims& value) override { value = to_dims(evaluate(value, bindings_)); }

 private:
  const Bindings& bindings_;
};

/// Runs the decomposition with floats in f64, so that the results are rounded once.
Tensors evaluate_composite(const Op& op, Tensors inputs, const Types& result_types) {
  Graph graph;
  Values operands;
  for (Tensor& input : inputs) {
    if (is_float(input.dtype())) input = input.cast(DType::F64);
    operands.push_back(graph.add_input(std::to_string(operands.size()), type_of(input)));
  }
  for (Value result : op.kind().decompose(op, graph, operands, {})) {
    graph.add_output(std::to_string(graph.outputs().size()), result);
  }
  Tensors results = evaluate(graph, inputs);
  for (size_t i = 0; i < results.size(); ++i) results[i] = results[i].cast(result_types[i].dtype);
  return results;
}

Tensors evaluate_node(const Node& node, const Tensors& operands, Bindings& bindings) {
  const auto located = [&](const Error& error) {
    return node.name().empty() ? error.what() : format("node {}: {}", quote(node.name()), error.what());
  };
  try {
    return evaluate_defining(node.op(), operands, bindings);
  } catch (const InputError& error) {
    throw InputError(located(error));
  } catch (const RunError& error) {
    throw RunError(located(error));
  }
}

}  // namespace

IndexError::IndexError(int64_t index, int64_t extent)
    : RunError(format("index {} is out of range for an axis of size {}", index, extent)),
      index(index),
      extent(extent) {}

Tensors evaluate(const Op& op, const Tensors& inputs, const Bindings& bindings) {
  BindSizes bind_sizes(bindings);
  const Op bound = op.kind().visit(&op, bind_sizes);
  Types input_types;
  for (const Tensor& input : inputs) input_types.push_back(type_of(input));
  const Types types = op.kind().infer(bound, input_types);

  if (op.is_composite()) return evaluate_composite(bound, inputs, types);
  if (const auto* constant = op.as<Constant>()) return {constant->value.load()};
  if (op.as<Reshape>()) return {inputs[0].reshaped(evaluate(types[0].shape))};
  Tensors outputs;
  for (const Type& type : types) outputs.emplace_back(type.dtype, evaluate(type.shape));
  op.kind().evaluate(bound, inputs, outputs, {});
  return outputs;
}

Tensors evaluate(const Graph& graph, const Tensors& inputs) {
  return evaluate_body(graph, inputs, signature_of(graph).bind(inputs));
}

Tensors evaluate_body(const Graph& graph, const Tensors& inputs, Bindings bindings) {
  check_guards(graph.guards(), bindings);
  const std::vector<const Node*> order = graph.sorted();
  std::vector<Tensors> results(graph.node_limit());
  std::vector<int> reads_left(graph.node_limit());
  for (const Node* node : order) {
    for (Value input : node->inputs()) ++reads_left[input.node().id()];
  }
  for (const Port& output : graph.outputs()) ++reads_left[output.value.node().id()];
  const auto take = [&](Value value) {
    const int id = value.node().id();
    Tensor tensor = results[id][value.index()];
    if (--reads_left[id] == 0) results[id].clear();
    return tensor;
  };

  for (size_t i = 0; i < inputs.size(); ++i) results[graph.inputs()[i].value.node().id()] = {inputs[i]};
  // Constants are loaded for each reader, so that only the weights in use are in memory.
  const auto read = [&](Value value) {
    return value.producer<Constant>() ? value.node().attrs<Constant>().value.load() : take(value);
  };
  for (const Node* node : order) {
    if (node->is<Parameter>() || node->is<Constant>()) continue;
    Tensors operands;
    for (Value input : node->inputs()) operands.push_back(read(input));
    results[node->id()] = evaluate_node(*node, operands, bindings);
    if (node->op().is_control()) check_guards(graph.guards(), bindings);
  }
  Tensors outputs;
  for (const Port& output : graph.outputs()) outputs.push_back(read(output.value));
  return outputs;
}

}  // namespace ferrule
