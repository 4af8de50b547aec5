// Reads integer tensors made from iotas and sizes as formulas of their own index. This is how positions and
// masks are understood when their sizes are symbolic, and so cannot be computed.
#pragma once

#include "ops/builder.hpp"

namespace ferrule {

/// One index variable for each axis, numbered as the axes.
Dims index_over(const Dims& shape);
/// The row-major offset of `index`.
Dim offset_of(const Dims& index, const Dims& shape);
/// The index at which a view reads its operand.
Dims index_in_operand(const Node& view, const Dims& index);

/// The element of an integer tensor at `index`.
std::optional<Dim> element_at(Value value, const Dims& index);
/// For `<` or `<=` of such tensors: a formula that is 0 or more just where the comparison holds.
std::optional<Dim> margin_at(const Node& comparison, const Dims& index);

}  // namespace ferrule
