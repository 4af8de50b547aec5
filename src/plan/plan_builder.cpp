#include "plan/plan_builder.hpp"

#include <algorithm>
#include <unordered_map>

namespace ferrule {
namespace {

template <class Text>
void add_once(std::vector<Text>& texts, const Text& text) {
  if (!text.empty() && std::ranges::count(texts, text) == 0) texts.push_back(text);
}

std::string_view short_name(const Node& node) {
  if (node.is<Elementwise>()) return name_of(node.attrs<Elementwise>().fn);
  if (node.is<Reduce>()) return name_of(node.attrs<Reduce>().reduction);
  return node.op().name();
}

std::string group_name(const std::vector<const Node*>& nodes) {
  constexpr size_t most_parts = 6;
  std::vector<std::string_view> parts;
  for (const Node* node : nodes) {
    if (parts.size() < most_parts && (nodes.size() == 1 || !node->is<Reshape>()))
      add_once(parts, short_name(*node));
  }
  return join(parts, "_");
}

class PlanBuilder {
 public:
  int buffer_of(Value value) {
    const auto [entry, is_new] = buffers_.try_emplace(value, static_cast<int>(plan.buffers.size()));
    if (is_new) {
      Buffer& buffer = plan.buffers.emplace_back(Buffer{.type = value.type()});
      if (value.node().is<Parameter>()) buffer.role = Buffer::Role::Input;
      if (const auto* constant = value.node().op().as<Constant>()) {
        buffer.role = Buffer::Role::Constant;
        buffer.constant = constant->value;
      }
    }
    return entry->second;
  }

  void add(Task task) {
    Step step = {.problem = std::move(task.problem), .group = group_name(task.nodes)};
    for (const Value value : task.inputs) step.inputs.push_back(buffer_of(value));
    for (const Value value : task.outputs) step.outputs.push_back(buffer_of(value));
    for (const Node* node : task.nodes) add_once(step.node_names, node->name());
    const auto is_empty = [](Value value) { return value.type().size() == 0; };
    if (step.control() || !std::ranges::all_of(task.outputs, is_empty)) plan.append(std::move(step));
  }

  Plan plan;

 private:
  std::unordered_map<Value, int> buffers_;
};

}  // namespace

Task plain_task(const Node& node, bool fast_math) {
  PlainProblem work = {.op = node.op(), .outputs = node.types()};
  for (const Value input : node.inputs()) {
    work.inputs.push_back(input.type());
    if (node.op().is_composite()) work.is_constant.push_back(input.producer<Constant>() != nullptr);
  }
  return {{std::move(work), fast_math}, node.inputs(), node.outputs(), {&node}};
}

Plan build_plan(const Graph& graph, std::vector<Task> tasks, const Values& results) {
  PlanBuilder builder;
  Plan& plan = builder.plan;
  plan.signature = signature_of(graph);
  for (const Port& port : graph.inputs()) plan.inputs.push_back(builder.buffer_of(port.value));
  for (Task& task : tasks) builder.add(std::move(task));
  for (const Value value : results) {
    plan.outputs.push_back(builder.buffer_of(value));
    Buffer::Role& role = plan.buffers[plan.outputs.back()].role;
    if (role == Buffer::Role::Temporary) role = Buffer::Role::Output;
  }
  return std::move(plan);
}

Plan plan_node_by_node(const Graph& graph) {
  std::vector<Task> tasks;
  for (const Node* node : graph.sorted()) {
    if (!node->is<Parameter>() && !node->is<Constant>()) tasks.push_back(plain_task(*node, false));
  }
  Values results;
  for (const Port& port : graph.outputs()) results.push_back(port.value);
  return build_plan(graph, std::move(tasks), results);
}

}  // namespace ferrule
