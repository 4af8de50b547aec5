#pragma once

#include <algorithm>
#include <array>

#include "tune/problem.hpp"

namespace ferrule {

/// Whether a convolution's tensor, whose shape is listed channels last, lies in memory as dense NCHW.
inline bool is_dense_channels_first(View view) {
  for (Dims* axes : {&view.shape, &view.strides})
    std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
  return view.is_dense();
}

/// Whether all three tensors are dense, each in either of the two layouts that libraries take.
inline bool has_library_layouts(const ConvProblem& conv) {
  return conv.result().offset == 0 &&
         std::ranges::all_of(std::array{&conv.x, &conv.w, &conv.y}, [](const View* view) {
           return view->is_dense() || is_dense_channels_first(*view);
         });
}

}  // namespace ferrule
