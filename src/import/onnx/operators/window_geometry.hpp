// Where a sliding window lies.
#pragma once

#include "import/onnx/call.hpp"

namespace ferrule::onnx {

/// An attribute with a number for each spatial axis, all 1 if it is absent.
Ints positive_list(const Call& call, std::string_view name, size_t rank);
std::string_view auto_pad(const Call& call);
/// The attributes' strides, dilations and pads. An automatic padding is not in it.
Window stated_window(const Call& call, int rank);

/// How many places the window takes along each axis of the image.
Dims window_places(Builder& b, const Window& window, const Dims& image, const Dims& kernel);
/// For each spatial axis, the i64[places..., kernel...] coordinate of each tap. The padding's lie outside.
Values tap_coordinates(Builder& b, const Window& window, const Dims& places, const Dims& kernel);

}  // namespace ferrule::onnx
