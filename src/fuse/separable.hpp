#pragma once

#include "plan/plan_builder.hpp"
#include "tune/solver.hpp"

namespace ferrule {

/// Makes one task of each depthwise convolution and the pointwise one that alone reads it, where a solver
/// takes the pair. `results` must stay in memory.
void join_separable_convolutions(std::vector<Task>& tasks, const Values& results, const Target& target);

}  // namespace ferrule
