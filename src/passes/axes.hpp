// How a reshape relates the axes on its two sides, and so what it commutes with.
#pragma once

#include "ops/builder.hpp"

namespace ferrule {

/// `reshape(broadcast(x, from), to)` is `broadcast(reshape(x, result), to)`, for an `x` of shape `small`.
/// There is no result if the reshape merges a repeated axis with a stored one.
std::optional<Dims> reshape_before_broadcast(const Dims& small, const Dims& from, const Dims& to);

/// `transpose(reshape(transpose(x, merging), shape), perm)`.
struct ReshapeThenTranspose {
  /// Brings together the axes that the reshape merges. It moves only unit axes if they are neighbours.
  Ints merging;
  Dims shape;
  Ints perm;
};
/// The same as `reshape(transpose(x, perm), to)`, for an `x` of shape `stored`. The reshape keeps
/// as much of the stored order as it can.
std::optional<ReshapeThenTranspose> reshape_before_transpose(const Dims& stored, const Ints& perm,
                                                             const Dims& to);

/// Whether transposing a tensor of this shape leaves its elements in their order.
bool moves_only_unit_axes(const Dims& shape, const Ints& perm);

}  // namespace ferrule
