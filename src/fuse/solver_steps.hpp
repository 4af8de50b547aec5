// Shapes the steps of contractions and attention to suit a target's solvers.
#pragma once

#include <unordered_set>

#include "plan/plan_builder.hpp"
#include "tune/solver.hpp"

namespace ferrule {

/// `taken` holds the nodes that other contractions' epilogues have claimed.
Task contraction_task(const Node& node, const std::unordered_set<const Node*>& taken, const Target& target,
                      bool fast_math);

/// Nothing if no solver takes it.
std::optional<Task> attention_task(const Node& node, const Target& target, bool fast_math);

}  // namespace ferrule
