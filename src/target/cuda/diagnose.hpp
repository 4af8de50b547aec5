#pragma once

#include "device/finding.hpp"

namespace ferrule::cuda {

/// The driver, its cards and NVIDIA's libraries, each looked for by itself. What is missing is `Absent`, and
/// if nothing is, the GPU target should open.
Findings diagnose();

}  // namespace ferrule::cuda
