#pragma once

#include "runtime/frame.hpp"

namespace ferrule {

/// Runs the outermost frame a step at a time, and logs as much as this level of the TraceEval setting says.
void trace_run(Frame& frame, Resources& resources, int64_t level);

}  // namespace ferrule
