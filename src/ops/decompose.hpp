// Each composite in simpler operators, perhaps other composites. Targets run these forms, so they are
// numerically stable and widen narrow floats.
#pragma once

#include "ops/builder.hpp"

namespace ferrule {

Value decompose(const Softmax& op, Builder& b, const Values& inputs);
Value decompose(const Normalize& op, Builder& b, const Values& inputs);
Value decompose(const ArgReduce& op, Builder& b, const Values& inputs);
Value decompose(const ConvTranspose& op, Builder& b, const Values& inputs);
Value decompose(const Attention& op, Builder& b, const Values& inputs);

}  // namespace ferrule
