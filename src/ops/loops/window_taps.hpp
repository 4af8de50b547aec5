#pragma once

#include "ops/loops/loops.hpp"

namespace ferrule {

/// Which pixels of a channels-last input lie under a window. Pixels are numbered across the batch.
class WindowTaps {
 public:
  static constexpr int64_t padding = -1;

  WindowTaps(const Window& window, Ints size, const Operands& at);

  /// For each element of the window in row-major order, the input pixel under it, or `padding`.
  const Ints& under(int64_t output_pixel);

 private:
  const Window& window_;
  const Shape &input_, &output_;
  Ints size_, pad_before_, taps_, outer_taps_;
};

}  // namespace ferrule
