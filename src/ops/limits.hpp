#pragma once

#include <cstddef>

namespace ferrule {

/// The Builder makes a wider concat a tree, since each rewrite of an operand costs as much as the whole node.
inline constexpr size_t widest_concat = 64;

}  // namespace ferrule
