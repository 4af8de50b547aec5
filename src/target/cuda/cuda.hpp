#pragma once

#include "tune/solver.hpp"

namespace ferrule::cuda {

/// Both throw an InputError that names what is missing.
std::shared_ptr<Target> make_gpu_target();
/// The same generated kernels on the emulator, without the vendor libraries.
std::shared_ptr<Target> make_emulated_target();

/// If our work on this thread has displaced another CUDA context, such as PyTorch's on a second GPU, makes
/// that current again.
void restore_callers_context();

}  // namespace ferrule::cuda
