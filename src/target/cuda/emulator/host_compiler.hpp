// Compiles kernels for the host, and loads the result.
#pragma once

#include "target/cuda/driver/toolchain.hpp"
#include "target/cuda/kernels/emulated/interface.cuh"

namespace ferrule::cuda {

/// Its images are shared libraries, made by the compiler that built Ferrule or else by the `c++` on the path.
Toolchain host_toolchain();

/// The entry of each of the image's kernels. They keep the library loaded.
std::vector<std::shared_ptr<const emulated::Entry>> load_entries(const Image& image);

}  // namespace ferrule::cuda
