#pragma once

#include <string_view>

namespace ferrule::onnx {

/// If the bytes are of a kind that people mistake for ONNX: what they are, and the remedy. Otherwise empty.
std::string_view explain_foreign_file(std::string_view bytes);

bool is_lfs_pointer(std::string_view bytes);

}  // namespace ferrule::onnx
