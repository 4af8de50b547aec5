// A product or a convolution as kernels/gemm.cuh sees it: rows of channels, under a window of two axes.
#pragma once

#include "target/cuda/kernels/gemm_params.cuh"
#include "tune/problem.hpp"

namespace ferrule::cuda::gemm {

/// A reason why the kernel does not take a problem.
struct Unsuited {
  const char* reason;
};

/// The reason that `attempt` throws, if any.
template <class Attempt>
std::optional<std::string> why_unsuited(Attempt attempt) {
  try {
    attempt();
  } catch (const Unsuited& unsuited) {
    return unsuited.reason;
  }
  return std::nullopt;
}

/// `Size` is a Dim, or the number that it comes to. Pitches are in elements.
template <class Size>
struct Axis {
  Size size = 1, pitch = 0, results = 1, pad_before = 0, pad_after = 0;
  int64_t taps = 1, stride = 1, dilation = 1;
};

/// Where the weight of a column, a tap and a channel lies in its constant.
struct WeightLayout {
  int64_t offset = 0, column = 0, tap_y = 0, tap_x = 0, channel = 0;
  /// Where the taps along W count as channels: how many channels each has.
  int64_t channels_of_tap = 0;
  /// The left operand is another product's results, still in their registers.
  bool follows_product = false;
};

template <class Size>
struct Geometry {
  DType dtype = DType::F16;
  /// If not, the rows are those of a matrix, and lie along `x`.
  bool is_image = false;
  Axis<Size> x, y;
  Size images = 1, image_pitch = 0, offset = 0;
  /// The channels are those of one group, and the columns those of all.
  int64_t channels = 0, columns = 0, groups = 1;
  WeightLayout weights;
  /// 2 where the halves of the columns make one result.
  int parts = 1;
  /// As in GemmShape.
  bool is_separable = false;
  int next_columns = 0;

  Size rows() const { return images * y.results * x.results; }
  int64_t lanes() const { return device::result_lanes(static_cast<int>(byte_size(dtype))); }
  /// The elements in 16 bytes, on which a copied row must start.
  int64_t alignment() const { return 16 / byte_size(dtype); }
};

using Sizes = Geometry<int64_t>;

/// The halves of a gated product take turns, a unit of columns at a time.
template <class Size>
void require_whole_halves(const Geometry<Size>& g) {
  if (g.parts > 1 && g.columns % (8 * g.lanes()) != 0) throw Unsuited{"needs halves of whole units"};
}

// Both throw Unsuited.

Geometry<Dim> geometry_of(const Problem& problem);
/// For the kernels of filters.cuh. Each channel is a group.
Geometry<Dim> of_depthwise(const ConvProblem& conv);

Sizes sizes_of(const Geometry<Dim>& geometry, const std::function<int64_t(Dim)>& value);
Sizes typical_sizes(const Geometry<Dim>& geometry);

}  // namespace ferrule::cuda::gemm
