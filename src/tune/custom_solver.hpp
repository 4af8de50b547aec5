#pragma once

#include "tune/solver.hpp"

namespace ferrule {

/// Runs users' operators on this device: on a GPU by their own function for it, or else through the host.
/// `can_record` says whether a recording captures what such a function launches.
std::unique_ptr<Solver> make_custom_solver(Device& device, bool can_record = false);

}  // namespace ferrule
