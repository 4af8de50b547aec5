#pragma once

#include <string>

namespace ferrule::onnx {

/// The path of a weights file that the model at `model` names. One that is missing, or outside the model's
/// folder, is an InputError. A link may lead out only to where the model's own link leads, or to a download
/// cache's store.
std::string weights_path(const std::string& model, std::string_view location);

}  // namespace ferrule::onnx
