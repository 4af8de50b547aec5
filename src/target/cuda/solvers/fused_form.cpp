#include "target/cuda/solvers/fused_form.hpp"

#include <numeric>

#include "tune/solver.hpp"

namespace ferrule::cuda {

int64_t Place::alignment(int64_t limit) const { return std::gcd(offset_bytes, limit); }

std::optional<FusedForm> as_fused_form(const Region& epilogue, const Dims& result_shape) {
  using Operand = PostOp::Operand;
  // An epilogue that only stores is no chain of float post-ops, if its type is an integer.
  if (epilogue.body.size() == 2) return FusedForm{.output = epilogue.body.back().dtype};
  const std::optional<PostOps> ops = as_post_ops(epilogue, result_shape);
  if (!ops) return std::nullopt;
  const bool is_one_row = product(result_shape) == result_shape.back();
  FusedForm form = {.output = ops->output};
  for (const PostOp& op : ops->chain) {
    const bool adds_tensor = op.fn == Fn::Add && op.dtype == ops->output;
    if (form.activation) return std::nullopt;
    if (op.operand == Operand::None) {
      form.activation = op.fn;
    } else if (op.is(Fn::Mul, Operand::Scalar) && op.value != 0 && &op == &ops->chain.front()) {
      // Given a scale of 0, a library would skip the product and lose its NaNs.
      form.scale = op.value;
    } else if (adds_tensor && op.operand == Operand::Channel && !form.bias) {
      form.bias = op;
    } else if (adds_tensor && !form.residual &&
               (op.operand == Operand::Full || (op.operand == Operand::Channel && is_one_row))) {
      form.residual = op;
    } else {
      return std::nullopt;
    }
  }
  return form;
}

FusedForm required_fused_form(const Region& epilogue, const Dims& result_shape) {
  const std::optional<FusedForm> form = as_fused_form(epilogue, result_shape);
  if (!form) throw Declined("cannot fuse the epilogue at these sizes");
  return *form;
}

}  // namespace ferrule::cuda
