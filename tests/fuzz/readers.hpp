// Each reader of untrusted bytes. It must accept them or throw InputError; anything else is a fault.
#pragma once

#include <string_view>

namespace ferrule::fuzz {

/// `reader` is "onnx", "graph_def", "npy" or "text". Returns whether it accepted the bytes.
bool feed(std::string_view reader, std::string_view bytes);

}  // namespace ferrule::fuzz
