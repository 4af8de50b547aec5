// Shapes the steps of contractions, group norms and attention to suit a target's solvers.
#pragma once

#include <unordered_set>

#include "plan/plan_builder.hpp"
#include "tune/solver.hpp"

namespace ferrule {

/// `taken` holds the nodes that other contractions' epilogues have claimed.
Task contraction_task(const Node& node, const std::unordered_set<const Node*>& taken, const Target& target,
                      bool fast_math);

/// The convolution with the work on each channel of its input as a prologue, if that work starts from a value
/// that `is_stored` anyway and only such convolutions need its result.
std::optional<Task> with_prologue(const Task& conv, const std::function<bool(const Node&)>& is_stored);

/// By a solver that is not the last resort.
bool suits_a_solver(const Problem& problem, const Target& target);

// Nothing if no solver takes it.

std::optional<Task> group_norm_task(const Node& node, const std::unordered_set<const Node*>& taken,
                                    const Target& target, bool fast_math);
std::optional<Task> attention_task(const Node& node, const Target& target, bool fast_math);

}  // namespace ferrule
