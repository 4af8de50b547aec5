// Sources, movement and indexing: no element is changed.
#include <cstring>
#include <numeric>

#include "base/parallel.hpp"
#include "ops/builder.hpp"
#include "ops/evaluate.hpp"
#include "ops/loops/loops.hpp"
#include "ops/loops/strided_copy.hpp"

namespace ferrule {
namespace {

void fill_output(const Operands& at, const Strided& from) {
  copy_strided(at.output.shape(), from, {at.output});
}

/// For each element of the index tensors, its position in the indexed axes taken as one.
Ints gathered_positions(const Tensors& inputs, int64_t first_axis) {
  Ints positions(inputs[1].size());
  for (size_t i = 1; i < inputs.size(); ++i) {
    const int64_t extent = inputs[0].shape()[first_axis + i - 1];
    const int64_t least = is_unsigned_integer(inputs[i].dtype()) ? 0 : -extent;
    const Ints indices = inputs[i].to_integers();
    for (size_t j = 0; j < indices.size(); ++j) {
      if (indices[j] < least || indices[j] >= extent) throw IndexError(indices[j], extent);
      positions[j] = positions[j] * extent + (indices[j] < 0 ? indices[j] + extent : indices[j]);
    }
  }
  return positions;
}

}  // namespace

void run_loops(const Constant& op, const Operands& at) { fill_output(at, {op.value.load()}); }

void run_loops(const Iota& /*op*/, const Operands& at) {
  std::iota(at.output.data<int64_t>(), at.output.data<int64_t>() + at.output.size(), int64_t{0});
}

void run_loops(const DimValue& op, const Operands& at) {
  *at.output.data<int64_t>() = op.value.evaluate(at.bindings);
}

void run_loops(const Reshape& /*op*/, const Operands& at) {
  fill_output(at, {at.inputs[0].reshaped(at.output.shape())});
}

void run_loops(const Transpose& op, const Operands& at) {
  fill_output(at, {at.inputs[0], permuted(dense_strides(at.inputs[0].shape()), op.perm)});
}

void run_loops(const Broadcast& /*op*/, const Operands& at) {
  Strided from{at.inputs[0]};
  for (int axis = 0; axis < at.output.rank(); ++axis) {
    if (from.tensor.shape()[axis] == 1) from.strides[axis] = 0;
  }
  fill_output(at, from);
}

void run_loops(const Slice& op, const Operands& at) {
  Strided from{at.inputs[0]};
  for (int axis = 0; axis < at.output.rank(); ++axis) {
    from.offset += op.starts[axis].evaluate(at.bindings) * from.strides[axis];
    // The step of a single element may be large enough to overflow.
    if (at.output.shape()[axis] > 1) from.strides[axis] *= op.steps[axis];
  }
  fill_output(at, from);
}

void run_loops(const Pad& op, const Operands& at) {
  fill_output(at, {at.inputs[1], Ints(at.output.rank(), 0)});
  Strided to{at.output};
  for (int axis = 0; axis < at.output.rank(); ++axis) {
    to.offset += op.before[axis].evaluate(at.bindings) * to.strides[axis];
  }
  copy_strided(at.inputs[0].shape(), {at.inputs[0]}, to);
}

void run_loops(const Concat& op, const Operands& at) {
  Strided to{at.output};
  for (const Tensor& part : at.inputs) {
    copy_strided(part.shape(), {part}, to);
    to.offset += part.shape()[op.axis] * to.strides[op.axis];
  }
}

void run_loops(const Gather& op, const Operands& at) {
  const Tensor& data = at.inputs[0];
  const Ints positions = gathered_positions(at.inputs, op.axis);
  const int64_t count = std::ssize(positions), end_axis = op.axis + std::ssize(at.inputs) - 1;
  const int64_t extent = size_of_axes(data, op.axis, end_axis),
                run = size_of_axes(data, end_axis, data.rank());
  const int64_t bytes = byte_size(data.dtype(), run);
  parallel_for(at.output.size() / run, elements_per_thread / run + 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t source = i / count * extent + positions[i % count];
      std::memcpy(at.output.data() + i * bytes, data.data() + source * bytes, bytes);
    }
  });
}

}  // namespace ferrule
