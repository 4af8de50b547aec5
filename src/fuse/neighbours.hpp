#pragma once

#include "plan/plan_builder.hpp"
#include "tune/solver.hpp"

namespace ferrule {

/// Makes one task of a contraction and the task that writes its input, where a solver gains by that: a
/// SeparableProblem, a BottleneckProblem or a PreparedProductProblem.
void join_neighbours(std::vector<Task>& tasks, const Values& results, const Target& target);

}  // namespace ferrule
