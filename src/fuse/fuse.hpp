#pragma once

#include "plan/plan.hpp"
#include "tune/solver.hpp"

namespace ferrule {

/// Groups an optimised graph into steps. Contractions come first, each with the longest epilogue and the
/// fewest operand copies that one of the target's solvers takes; the rest becomes regions.
Plan fuse(const Graph& graph, const Target& target, bool fast_math);

/// Whether a solver takes this composite whole.
bool has_solver(const Node& composite, const Target& target, bool fast_math);

}  // namespace ferrule
