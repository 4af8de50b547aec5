// A plan as it is bound. The context has its inputs.
#pragma once

#include "runtime/context.hpp"

namespace ferrule {

/// A step with its solver and the user's nodes.
std::string step_line(const Context& context, size_t step);
/// All steps, with their bodies.
std::string plan_text(const Context& context);

}  // namespace ferrule
