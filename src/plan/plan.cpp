#include "plan/plan.hpp"

#include <algorithm>

namespace ferrule {
namespace {

std::string buffer_name(const Plan& plan, size_t reader, int buffer) {
  if (plan.buffers[buffer].role == Buffer::Role::Constant) return ferrule::format("c{}", buffer);
  if (const auto input = std::ranges::find(plan.inputs, buffer); input != plan.inputs.end()) {
    return quote(plan.signature.inputs[input - plan.inputs.begin()].name);
  }
  for (size_t step = reader; step-- > 0;) {
    const std::vector<int>& outputs = plan.steps[step].outputs;
    const auto output = std::ranges::find(outputs, buffer);
    if (output == outputs.end()) continue;
    return outputs.size() == 1 ? ferrule::format("@{}", step)
                               : ferrule::format("@{}.{}", step, output - outputs.begin());
  }
  return "empty";
}

}  // namespace

std::string describe_step(const Plan& plan, size_t step) {
  const Step& described = plan.steps[step];
  return ferrule::format(
      "@{} = {}({}) -> {}", step, described.group,
      join(described.inputs, ", ", [&](int buffer) { return buffer_name(plan, step, buffer); }),
      join(described.outputs, ", ", [&](int buffer) { return to_string(plan.buffers[buffer].type); }));
}

}  // namespace ferrule
