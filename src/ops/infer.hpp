// Each operator's result type. Sizes that must agree have to be identical Dims; any other condition on sizes
// is refused only where it is provably broken, and is left to a guard of the Builder's otherwise.
#pragma once

#include "ops/ops.hpp"

namespace ferrule {

/// "add takes 2 operands but was given 3".
void check_operand_count(std::string_view name, size_t given, size_t least, size_t most);
void check_axis(int64_t axis, int rank);

Type infer(const Constant& op, const Types& inputs);
Type infer(const Iota& op, const Types& inputs);
Type infer(const DimValue& op, const Types& inputs);
Type infer(const Elementwise& op, const Types& inputs);
Type infer(const Cast& op, const Types& inputs);
Type infer(const Bitcast& op, const Types& inputs);
Type infer(const Reshape& op, const Types& inputs);
Type infer(const Transpose& op, const Types& inputs);
Type infer(const Broadcast& op, const Types& inputs);
Type infer(const Slice& op, const Types& inputs);
Type infer(const Pad& op, const Types& inputs);
Type infer(const Concat& op, const Types& inputs);
Type infer(const Gather& op, const Types& inputs);
Type infer(const Reduce& op, const Types& inputs);
Type infer(const Scan& op, const Types& inputs);
Type infer(const WindowReduce& op, const Types& inputs);
Type infer(const MatMul& op, const Types& inputs);
Type infer(const Conv& op, const Types& inputs);
Type infer(const Softmax& op, const Types& inputs);
Type infer(const Normalize& op, const Types& inputs);
Type infer(const ArgReduce& op, const Types& inputs);
Type infer(const ConvTranspose& op, const Types& inputs);
Type infer(const Attention& op, const Types& inputs);

}  // namespace ferrule
