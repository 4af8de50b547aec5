#pragma once

#include "api/compile.hpp"

namespace ferrule {

/// Why this machine or build cannot run the target, if it cannot.
std::optional<std::string> why_unavailable(TargetKind target);

/// Runs the compiled `graph`, and expects of each output what the evaluator gives. Floats may differ by the
/// tolerance of their own type or by `least_tolerance`, whichever is more, and not at all if that is absent.
void expect_reference_results(Context& context, const Graph& graph, const Tensors& inputs,
                              std::optional<double> least_tolerance);

}  // namespace ferrule
