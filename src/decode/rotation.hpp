#pragma once

#include "ops/builder.hpp"

namespace ferrule::decode {

/// Heads that a rotary embedding has turned, as CachedAttention takes them.
struct Rotation {
  /// Before the turn, in any shape that ends with a head.
  Value heads;
  /// [1, 2, D].
  Value turns;
};

/// For one token's heads, if each is turned as a whole, by halves, and all by the same angles.
std::optional<Rotation> as_rotation(Builder& b, Value turned);

}  // namespace ferrule::decode
