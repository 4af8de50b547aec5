#pragma once

#include "tune/solver.hpp"

namespace ferrule {

/// Runs any plain problem on host memory with the reference loops.
std::unique_ptr<Solver> make_reference_solver();

std::shared_ptr<Target> make_ref_target(int threads);

}  // namespace ferrule
