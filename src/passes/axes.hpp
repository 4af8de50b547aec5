// How a reshape relates the axes on its two sides, and so what it commutes with.
#pragma once

#include "ops/builder.hpp"

namespace ferrule {

/// `reshape(broadcast(x, from), to)` is `broadcast(reshape(x, result), to)`, for an `x` of shape `small`.
/// There is no result if the reshape merges a repeated axis with a stored one.
std::optional<Dims> reshape_before_broadcast(const Dims& small, const Dims& from, const Dims& to);

struct ReshapeThenTranspose {
  Dims shape;
  Ints perm;
};
/// The same as `reshape(transpose(x, perm), to)`, for an `x` of shape `stored`. There is no result if the
/// reshape merges axes that are not neighbours in `x`.
std::optional<ReshapeThenTranspose> reshape_before_transpose(const Dims& stored, const Ints& perm,
                                                             const Dims& to);

/// Whether transposing a tensor of this shape leaves its elements in their order.
bool moves_only_unit_axes(const Dims& shape, const Ints& perm);

}  // namespace ferrule
