#pragma once

#include "base/tensor.hpp"

namespace ferrule::cli {

/// A NumPy file, or an argument that MIGraphX saved, whatever its name. All that is wrong with it is an
/// InputError that names it.
Tensor read_input_file(const std::string& path);

}  // namespace ferrule::cli
