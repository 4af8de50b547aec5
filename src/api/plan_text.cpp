#include "api/plan_text.hpp"

namespace ferrule {

std::string step_line(const Context& context, size_t step) {
  const Plan& plan = context.program().plan();
  const BoundStep& bound = context.steps()[step];
  const std::string detail = bound.launch ? bound.launch->detail() : bound.solver.empty() ? "empty" : "";
  const std::vector<std::string>& nodes = plan.steps[step].node_names;
  return format("{} [{}{}{}]{}{}", describe_step(plan, step), bound.solver,
                bound.solver.empty() || detail.empty() ? "" : ": ", detail, nodes.empty() ? "" : " # ",
                join(nodes, ", ", quote));
}

std::string plan_text(const Context& context) {
  std::string text;
  for (size_t step = 0; step < context.steps().size(); ++step)
    text += step_line(context, step) + '\n' + describe_bodies(context.program().plan().steps[step]);
  return text;
}

}  // namespace ferrule
