#pragma once

#include "tune/solver.hpp"

namespace ferrule {

/// 0 threads means all cores.
std::shared_ptr<Target> make_cpu_target(int threads);

}  // namespace ferrule
