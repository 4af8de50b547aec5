#include "target/cpu/onednn/post_ops.hpp"

#include <limits>

#include "target/cpu/operands.hpp"

namespace ferrule::cpu::onednn {
namespace {

/// One of oneDNN's `f(x; alpha, beta)`.
struct Activation {
  dnnl_alg_kind_t algorithm;
  float alpha = 0, beta = 0;
};

/// Empty if oneDNN has no equal. Its own relu, minimum and maximum turn a NaN into a number, so they are not
/// used.
std::vector<Activation> activations_for(const PostOp& op) {
  const auto value = static_cast<float>(op.value);
  switch (op.fn) {
    // x * clamp(alpha * x, 0, 1), less the sign of its zeros.
    case Fn::Relu: return {{dnnl_eltwise_hardswish, std::numeric_limits<float>::max()}, {dnnl_eltwise_abs}};
    case Fn::Abs: return {{dnnl_eltwise_abs}};
    case Fn::Neg: return {{dnnl_eltwise_linear, -1}};
    case Fn::Tanh: return {{dnnl_eltwise_tanh}};
    case Fn::Silu: return {{dnnl_eltwise_swish, 1}};
    case Fn::Gelu: return {{dnnl_eltwise_gelu_erf}};
    case Fn::GeluTanh: return {{dnnl_eltwise_gelu_tanh}};
    case Fn::Add: return {{dnnl_eltwise_linear, 1, value}};
    case Fn::Sub: return {{dnnl_eltwise_linear, 1, -value}};
    case Fn::Mul: return {{dnnl_eltwise_linear, value}};
    default: return {};
  }
}

dnnl_alg_kind_t binary_algorithm(Fn fn) {
  switch (fn) {
    case Fn::Add: return dnnl_binary_add;
    case Fn::Sub: return dnnl_binary_sub;
    case Fn::Mul: return dnnl_binary_mul;
    case Fn::Div: return dnnl_binary_div;
    default: return dnnl_alg_kind_undef;
  }
}

}  // namespace

std::optional<std::string> objection_to(std::span<const PostOp> chain) {
  // The image, the weights, the result and the scratchpad are operands too.
  if (chain.size() + 4 > max_operands) return "too many post-ops";
  for (const PostOp& op : chain) {
    if (reads_tensor(op.operand) ? binary_algorithm(op.fn) == dnnl_alg_kind_undef
                                 : activations_for(op).empty()) {
      return format("no post-op for {}", name_of(op.fn));
    }
  }
  return std::nullopt;
}

const_dnnl_memory_desc_t add_post_ops(Call& call, std::span<const PostOp> chain,
                                      const OperandShapes& shapes) {
  const auto add_input = [&](int role, const PostOp& op, const Shaped& shaped) {
    return call.add({role, op.slot, op.dtype, op.offset.value(), shaped}, Freedom::InPlace);
  };
  const_dnnl_memory_desc_t bias = nullptr;
  if (!chain.empty() && chain[0].is(Fn::Add, PostOp::Operand::Channel)) {
    bias = add_input(DNNL_ARG_BIAS, chain[0], shapes.bias);
    chain = chain.subspan(1);
  }
  const Chain links(dnnl_post_ops_create);
  for (const PostOp& op : chain) {
    if (reads_tensor(op.operand)) {
      const int role = DNNL_ARG_ATTR_MULTIPLE_POST_OP(dnnl_post_ops_len(links)) | DNNL_ARG_SRC_1;
      const Shaped& shaped = op.operand == PostOp::Operand::Full ? shapes.full : shapes.channel;
      check(dnnl_post_ops_append_binary(links, binary_algorithm(op.fn), add_input(role, op, shaped)));
      continue;
    }
    for (const auto [algorithm, alpha, beta] : activations_for(op)) {
      check(dnnl_post_ops_append_eltwise(links, algorithm, alpha, beta));
    }
  }
  check(dnnl_primitive_attr_set_post_ops(call.attributes(), links));
  return bias;
}

}  // namespace ferrule::cpu::onednn
