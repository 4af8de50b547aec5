#include "api/calibration/probes.hpp"

#include "ops/custom.hpp"
#include "passes/rewrite.hpp"

namespace ferrule {
namespace {

/// A step that writes nothing would never run.
Types token() { return {{DType::U8, {1}}}; }

class Probe : public CustomOperator {
 public:
  explicit Probe(Probes::mapped_type see) : see_(std::move(see)) {}

  Abilities abilities() const override { return {.on_host = true}; }
  Types infer(const CustomNode&, const Types&) const override { return token(); }
  void run_on_host(const CustomNode&, const Tensors& inputs, const Tensors& outputs) const override {
    const Tensor values = inputs[0].cast(DType::F32);
    see_({values.data<float>(), static_cast<size_t>(values.size())});
    *outputs[0].data() = {};
  }
  void run_on_gpu(const CustomNode&, const Tensors&, const Tensors&, void*) const override {
    FERRULE_UNREACHABLE();
  }

 private:
  Probes::mapped_type see_;
};

}  // namespace

Graph with_probes(const Graph& graph, const Probes& probes) {
  Graph copy = with_guards_of(graph);
  ValueMap<Value> twins(graph);
  Values tokens;
  for (const auto& [name, value] : graph.inputs()) twins[value] = copy.add_input(name, value.type());
  for (const Node* node : graph.sorted()) {
    Values operands;
    for (const Value operand : node->inputs()) operands.push_back(twins[operand]);
    const Node& twin =
        node->is<Parameter>() ? twins[node->output()].node() : copy.add(node->op(), operands, node->name());
    for (const Value result : node->outputs()) {
      twins[result] = twin.output(result.index());
      for (auto [probe, end] = probes.equal_range(result); probe != end; ++probe) {
        const CustomNode described = {.name = node->name(), .has_input = {true}, .output_count = 1};
        const Custom op = {std::make_shared<Probe>(probe->second), std::make_shared<CustomNode>(described),
                           token()};
        tokens.push_back(copy.add(op, {twins[result]}, node->name()).output());
      }
    }
  }
  for (const auto& [name, value] : graph.outputs()) copy.add_output(name, twins[value]);
  for (size_t i = 0; i < tokens.size(); ++i) copy.add_output(format("probe {}", i), tokens[i]);
  return copy;
}

}  // namespace ferrule
