// What a step has to do, whichever solver does it.
#pragma once

#include "plan/plan.hpp"

namespace ferrule {

struct Roofline;

struct Work {
  /// A multiply-add counts as two, and any other scalar function as one. A contraction counts the products of
  /// its definition, without its epilogue.
  double operations = 0;
  /// Each element that it needs, once, and all that it writes.
  double bytes = 0;
  /// The type of a contraction's or an attention's operands: their operations may run on matrix units.
  std::optional<DType> contracted = std::nullopt;
};

/// A control step has none: what its bodies do depends on the data.
Work work_of(const Plan& plan, const Step& step, const Bindings& sizes);

/// The operations in a millisecond that the device reaches at best on this work.
double peak_rate(const Roofline& roofline, const Work& work, bool fast_math);

}  // namespace ferrule
