#pragma once

#include <algorithm>

#include "base/error.hpp"
#include "target/cpu/onednn/handles.hpp"

namespace ferrule::cpu::onednn {

/// A tensor in oneDNN's order of axes.
struct Shaped {
  Ints shape, strides;

  static Shaped dense(const Ints& shape) { return {shape, dense_strides(shape)}; }
  /// oneDNN recognises its fast cases by strides, those of axes of size 1 included.
  static Shaped of(const View& view) {
    Shaped shaped{evaluate(view.shape), evaluate(view.strides)};
    int64_t span = 1;
    for (size_t i = shaped.shape.size(); i-- > 0;) {
      if (shaped.shape[i] == 1) shaped.strides[i] = span;
      if (shaped.shape[i] == 0 || shaped.strides[i] <= 0)
        fail<Declined>("an empty, broadcast or reversed operand");
      span = std::max(span, shaped.shape[i] * shaped.strides[i]);
    }
    return shaped;
  }

  /// A convolution's tensor, which is dense in one of two layouts.
  static Shaped of_conv(const View& view) {
    const Shaped shaped = of(view).channels_second();
    return view.is_dense() ? shaped : dense(shaped.shape);
  }

  Shaped channels_second() && {
    for (Ints* list : {&shape, &strides}) std::rotate(list->begin() + 1, list->end() - 1, list->end());
    return std::move(*this);
  }
  Shaped grouped(int64_t groups) && {
    if (groups == 1) return std::move(*this);
    shape[0] /= groups;
    strides.insert(strides.begin(), shape[0] * strides[0]);
    shape.insert(shape.begin(), groups);
    return std::move(*this);
  }
  Layout layout(DType dtype) const { return strided_layout(dtype, shape, strides); }
};

}  // namespace ferrule::cpu::onednn
