// The parts of a problem, as the kernels take them.
#pragma once

#include "target/cpu/simd/copy.hpp"
#include "tune/post_ops.hpp"
#include "tune/row_access.hpp"
#include "tune/solver.hpp"

namespace ferrule::cpu {

struct StaticView {
  explicit StaticView(const View& view)
      : type(view.dtype, nullptr),
        shape(evaluate(view.shape)),
        strides(evaluate(view.strides)),
        offset(view.offset.value()) {}

  /// The first element, given the buffer.
  Elements in(const void* buffer) const { return type.at(buffer) + offset; }

  Elements type;
  Ints shape, strides;
  int64_t offset;
};

/// f32 and the narrow floats: what the f32 kernels can compute.
inline bool widens_to_f32(DType dtype) { return widened(dtype) == DType::F32 && !is_storage_type(dtype); }

/// Whether each pixel's channels are adjacent in the result, which may be some of a wider buffer's.
inline bool writes_rows(const ConvProblem& conv) {
  const std::optional<RowAccess> store =
      row_access(conv.epilogue, conv.epilogue.body.back(), conv.y.shape.back());
  return store && store->is_along_row;
}

inline bool reads_tensor(PostOp::Operand operand) {
  return operand == PostOp::Operand::Channel || operand == PostOp::Operand::Full;
}

/// `problem` is a contraction.
inline std::optional<PostOps> post_ops_of(const Problem& problem) {
  if (const ConvProblem* conv = conv_in(problem)) return as_post_ops(conv->epilogue, conv->result_shape());
  const auto& matmul = std::get<MatMulProblem>(problem.work);
  return as_post_ops(matmul.epilogue, matmul.result_shape());
}

inline PostOps required_post_ops(const Problem& problem) {
  std::optional<PostOps> post_ops = post_ops_of(problem);
  if (!post_ops) fail<Declined>("at these sizes the epilogue is no chain of post-ops");
  return std::move(*post_ops);
}

}  // namespace ferrule::cpu
