// Reshapes, transposes, broadcasts and slices move no data here: whoever reads one reads its operand instead.
#pragma once

#include "ops/is_view.hpp"
#include "tune/problem.hpp"

namespace ferrule {

/// The point of a view's operand that lies behind `point` of its result.
Dims point_behind(const Node& view, Dims point);

/// Makes the view find `point` of its shape at `index`. False unless the index is linear.
bool set_strides(View& view, const Dims& point, Dim index);

/// An operand as a solver sees it: the value that is in memory, and the window on it.
struct Operand {
  Value stored;
  View view;
};

/// `value` as strides over the first value behind it that is no view, if its indices are linear.
std::optional<Operand> strided_operand(Value value);
/// `value` as a dense buffer, which may need a step to copy it.
Operand dense_operand(Value value);

}  // namespace ferrule
