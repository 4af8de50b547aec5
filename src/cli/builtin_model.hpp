#pragma once

#include <string>

namespace ferrule::cli {

/// The ONNX file that --test stands for: the product of a f32[4, 5] and b f32[5, 3].
std::string builtin_model();

}  // namespace ferrule::cli
