#pragma once

#include "ops/ops.hpp"

namespace ferrule {

struct Operands;

enum class RoiPoolKind : uint8_t {
  /// The mean of bilinear samples.
  Mean,
  /// The largest of the samples' weighted corners.
  MaxCorner,
  /// The largest of the pixels in which the samples lie.
  MaxPixel,
};

std::span<const std::string_view> roi_pool_kind_names();

/// (x[N, H, W, C], images i64[R], rows f64[R, P, 3], columns f64[R, Q, 3]) gives [R, P, Q, C]. Each bin of
/// each region pools a grid of samples, given along each axis as its first coordinate, its step and its
/// count. A sample within a pixel of the image is moved onto it, and any other is 0. So is a bin with no
/// samples, or one whose image does not exist.
struct RoiPool {
  static const OpKind kind;
  /// A larger count is cut to this, so that a wild box cannot stall a run.
  static constexpr int most_samples = 4096;
  RoiPoolKind pooling = RoiPoolKind::Mean;
  void fields(Fields& f) { f("kind", pooling, roi_pool_kind_names()); }
};

Type infer(const RoiPool& op, const Types& inputs);
void run_loops(const RoiPool& op, const Operands& at);

}  // namespace ferrule
