#include "plan/plan.hpp"

#include <algorithm>

#include "ops/control.hpp"

namespace ferrule {
namespace {

std::string buffer_name(const Plan& plan, int buffer) {
  if (plan.buffers[buffer].role == Buffer::Role::Constant) return ferrule::format("c{}", buffer);
  if (const auto input = std::ranges::find(plan.inputs, buffer); input != plan.inputs.end()) {
    return quote(plan.signature.inputs[input - plan.inputs.begin()].name);
  }
  const std::optional<size_t> step = plan.buffers[buffer].writer;
  if (!step) return "empty";
  const std::vector<int>& outputs = plan.steps[*step].outputs;
  if (outputs.size() == 1) return ferrule::format("@{}", *step);
  return ferrule::format("@{}.{}", *step, std::ranges::find(outputs, buffer) - outputs.begin());
}

std::string describe_control(const Op& op) {
  if (const auto* read = op.as<ReadSizes>()) return "the host reads " + to_string(read->symbols);
  if (const auto* choice = op.as<If>()) return "the host branches on " + to_string(choice->condition);
  const Loop& loop = *op.as<Loop>();
  if (!loop.conditional) return ferrule::format("the host issues it {} times", to_string(loop.trips));
  return "the host reads a condition before each iteration";
}

}  // namespace

const Op* Step::control() const {
  const auto* plain = problem.as<PlainProblem>();
  return plain != nullptr && plain->op.is_control() ? &plain->op : nullptr;
}

bool Plan::has_control() const { return std::ranges::any_of(steps, &Step::control); }

void Plan::append(Step step) {
  for (const int buffer : step.outputs) {
    if (!buffers[buffer].writer) buffers[buffer].writer = steps.size();
  }
  steps.push_back(std::move(step));
}

std::string describe_step(const Plan& plan, size_t step) {
  const Step& described = plan.steps[step];
  const Op* control = described.control();
  std::string text =
      ferrule::format("@{} = {}({})", step, described.group,
                      join(described.inputs, ", ", [&](int buffer) { return buffer_name(plan, buffer); }));
  if (control == nullptr || control->as<ReadSizes>() == nullptr)
    text += " -> " +
            join(described.outputs, ", ", [&](int buffer) { return to_string(plan.buffers[buffer].type); });
  return control == nullptr ? text : text + ": " + describe_control(*control);
}

std::string describe_bodies(const Step& step, int depth) {
  const std::string indent(4 * static_cast<size_t>(depth) - 2, ' ');
  std::string text;
  for (const Plan& body : step.bodies) {
    text += indent + (step.bodies.size() == 1       ? "body:\n"
                      : &body == step.bodies.data() ? "then:\n"
                                                    : "else:\n");
    for (size_t i = 0; i < body.steps.size(); ++i)
      text += ferrule::format("{}  {}\n{}", indent, describe_step(body, i),
                              describe_bodies(body.steps[i], depth + 1));
  }
  return text;
}

}  // namespace ferrule
