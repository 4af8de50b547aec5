// Each primitive's meaning as plain loops. Floats are computed in double and integers in 64 bits, and either
// is narrowed once, when it is written. They also fold models' weights, so movement has to be quick.
#pragma once

#include "ops/ops.hpp"

namespace ferrule {

/// The operands passed `infer`. The output is allocated, and is not empty.
struct Operands {
  const Tensors& inputs;
  const Tensor& output;
  const Bindings& bindings;
};

void run_loops(const Constant& op, const Operands& at);
void run_loops(const Iota& op, const Operands& at);
void run_loops(const DimValue& op, const Operands& at);
void run_loops(const Elementwise& op, const Operands& at);
void run_loops(const Cast& op, const Operands& at);
void run_loops(const Bitcast& op, const Operands& at);
void run_loops(const Reshape& op, const Operands& at);
void run_loops(const Transpose& op, const Operands& at);
void run_loops(const Broadcast& op, const Operands& at);
void run_loops(const Slice& op, const Operands& at);
void run_loops(const Pad& op, const Operands& at);
void run_loops(const Concat& op, const Operands& at);
void run_loops(const Gather& op, const Operands& at);
void run_loops(const Reduce& op, const Operands& at);
void run_loops(const Scan& op, const Operands& at);
void run_loops(const WindowReduce& op, const Operands& at);
void run_loops(const MatMul& op, const Operands& at);
void run_loops(const Conv& op, const Operands& at);

/// The fewest elements that are worth a thread of their own.
constexpr int64_t elements_per_thread = 1 << 16;

/// The product of the sizes of the axes in [first, last).
inline int64_t size_of_axes(const Tensor& tensor, int64_t first, int64_t last) {
  return element_count({tensor.shape().begin() + first, tensor.shape().begin() + last});
}

}  // namespace ferrule
