#include "ops/loops/window_taps.hpp"

namespace ferrule {

WindowTaps::WindowTaps(const Window& window, Ints size, const Operands& at)
    : window_(window),
      input_(at.inputs[0].shape()),
      output_(at.output.shape()),
      size_(std::move(size)),
      pad_before_(evaluate(window.pad_before, at.bindings)) {}

const Ints& WindowTaps::under(int64_t output_pixel) {
  int64_t inner_pixels = 1;
  for (int axis = 0; axis < window_.rank(); ++axis) inner_pixels *= output_[axis + 1];
  taps_.assign(1, output_pixel / inner_pixels);
  for (int axis = 0; axis < window_.rank(); ++axis) {
    inner_pixels /= output_[axis + 1];
    const int64_t position = output_pixel / inner_pixels % output_[axis + 1], length = input_[axis + 1];
    outer_taps_.swap(taps_);
    taps_.clear();
    for (int64_t outer : outer_taps_) {
      for (int64_t i = 0; i < size_[axis]; ++i) {
        const int64_t at = position * window_.strides[axis] + i * window_.dilations[axis] - pad_before_[axis];
        taps_.push_back(outer == padding || at < 0 || at >= length ? padding : outer * length + at);
      }
    }
  }
  return taps_;
}

}  // namespace ferrule
