#pragma once

#include "tune/solver.hpp"

namespace ferrule::cuda {

/// Both throw an InputError that names what is missing.
std::shared_ptr<Target> make_gpu_target();
/// The same generated kernels on the emulator, without the vendor libraries.
std::shared_ptr<Target> make_emulated_target();

}  // namespace ferrule::cuda
