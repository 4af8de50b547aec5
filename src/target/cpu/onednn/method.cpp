// Convolutions and matrix products as oneDNN primitives, with the epilogue as their bias and post-ops.
#include <array>
#include <cmath>

#include "target/cpu/onednn/handles.hpp"
#include "target/cpu/operands.hpp"
#include "target/cpu/solvers.hpp"

namespace ferrule::cpu {
namespace onednn {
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

/// A tensor in oneDNN's order of axes.
struct Shaped {
  Ints shape, strides;

  static Shaped dense(const Ints& shape) { return {shape, dense_strides(shape)}; }
  /// oneDNN recognises its fast cases by strides, those of axes of size 1 included.
  static Shaped of(const View& view) {
    Shaped shaped{evaluate(view.shape), evaluate(view.strides)};
    int64_t span = 1;
    for (size_t i = shaped.shape.size(); i-- > 0;) {
      if (shaped.shape[i] == 1) shaped.strides[i] = span;
      if (shaped.shape[i] == 0 || shaped.strides[i] <= 0)
        fail<Declined>("an empty, broadcast or reversed operand");
      span = std::max(span, shaped.shape[i] * shaped.strides[i]);
    }
    return shaped;
  }

  Shaped channels_second() && {
    for (Ints* list : {&shape, &strides}) std::rotate(list->begin() + 1, list->end() - 1, list->end());
    return std::move(*this);
  }
  Shaped grouped(int64_t groups) && {
    if (groups == 1) return std::move(*this);
    shape[0] /= groups;
    strides.insert(strides.begin(), shape[0] * strides[0]);
    shape.insert(shape.begin(), groups);
    return std::move(*this);
  }
  Layout layout(DType dtype) const { return strided_layout(dtype, shape, strides); }
};

/// A step input, as an operand of the primitive.
struct Input {
  int role, slot;
  int64_t byte_offset;
  Layout layout;
};

class OneDnnLaunch : public Launch {
 public:
  OneDnnLaunch(const Problem& problem, const Host& host) : attributes_(dnnl_primitive_attr_create) {
    // A primitive's blocking is chosen for the number of threads.
    const ThreadLimit limit(host.threads);
    check(dnnl_primitive_attr_set_scratchpad_mode(attributes_, dnnl_scratchpad_mode_user));
    const PostOps post_ops = required_post_ops(problem);
    const auto* conv = problem.as<ConvProblem>();
    choice_ = std::make_shared<Choice>(conv ? choose(*conv, post_ops)
                                            : choose(std::get<MatMulProblem>(problem.work), post_ops));
    const char* name = nullptr;
    check(dnnl_primitive_desc_query(*choice_, dnnl_query_impl_info_str, 0, static_cast<void*>(&name)));
    name_ = name;
    // Those built on a plain GEMM are slower than ours, and the reference loops far slower.
    if (name_.find("ref") != std::string::npos || name_.starts_with("gemm") ||
        name_.find(":gemm") != std::string::npos) {
      fail<Declined>("oneDNN offers only {}", name_);
    }
    if (packs_weights_)
      packing_key_ = describe(inputs_[1].layout) + " to " + describe(layout(dnnl_query_weights_md));
    primitive_.emplace(dnnl_primitive_create, *choice_);
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    std::array<Operand, max_operands> operands{};
    size_t count = 0;
    for (const Input& input : inputs_) {
      operands[count++] = {input.role, input.layout,
                           static_cast<std::byte*>(arguments.inputs[input.slot]) + input.byte_offset};
    }
    if (packs_weights_) operands[1] = {DNNL_ARG_WEIGHTS, layout(dnnl_query_weights_md), arguments.inputs[1]};
    operands[count++] = {DNNL_ARG_DST, layout(dnnl_query_dst_md), arguments.outputs[0]};
    operands[count++] = {DNNL_ARG_SCRATCHPAD, layout(dnnl_query_scratchpad_md), arguments.workspace};
    execute(*primitive_, std::span(operands).first(count));
  }

  int64_t workspace_bytes() const override { return bytes(dnnl_query_scratchpad_md); }

  std::optional<Packing> packing(int input) const override {
    if (input != 1 || !packs_weights_) return std::nullopt;
    const Input& weights = inputs_[1];
    const auto from = std::make_shared<Layout>(dnnl_memory_desc_clone, weights.layout);
    return Packing{
        .key = format("oneDNN {} at {}", packing_key_, weights.byte_offset),
        .bytes = bytes(dnnl_query_weights_md),
        .pack = [from, choice = choice_, offset = weights.byte_offset](const Tensor& constant, void* packed) {
          const_dnnl_memory_desc_t to = dnnl_primitive_desc_query_md(*choice, dnnl_query_weights_md, 0);
          const Choice reorder(dnnl_reorder_primitive_desc_create, *from, engine(), to, engine(), nullptr);
          const Operand operands[] = {{DNNL_ARG_FROM, *from, constant.data() + offset},
                                      {DNNL_ARG_TO, to, packed}};
          execute(Primitive(dnnl_primitive_create, reorder), operands);
        }};
  }

  std::string detail() const override { return name_; }

 private:
  const_dnnl_memory_desc_t layout(dnnl_query_t which) const {
    return dnnl_primitive_desc_query_md(*choice_, which, 0);
  }
  int64_t bytes(dnnl_query_t which) const {
    return static_cast<int64_t>(dnnl_memory_desc_get_size(layout(which)));
  }

  dnnl_memory_desc_t add_input(int role, int slot, DType dtype, Dim offset, const Shaped& shaped) {
    inputs_.push_back({role, slot, byte_size(dtype, offset.value()), shaped.layout(dtype)});
    return inputs_.back().layout;
  }

  /// Returns the layout to ask for.
  Layout add_operands(const View& x, const Shaped& x_shaped, const View& w, const Shaped& w_shaped) {
    add_input(DNNL_ARG_SRC, 0, x.dtype, x.offset, x_shaped);
    add_input(DNNL_ARG_WEIGHTS, 1, w.dtype, w.offset, w_shaped);
    packs_weights_ = w.is_constant;
    return packs_weights_ ? any_layout(w.dtype, w_shaped.shape) : w_shaped.layout(w.dtype);
  }

  /// Returns the bias, if the chain starts with one.
  dnnl_memory_desc_t add_post_ops(std::span<const PostOp> ops, const Shaped& bias_shape,
                                  const Shaped& channel, const Shaped& full) {
    dnnl_memory_desc_t bias = nullptr;
    if (!ops.empty() && ops[0].is(Fn::Add, PostOp::Operand::Channel)) {
      bias = add_input(DNNL_ARG_BIAS, ops[0].slot, ops[0].dtype, ops[0].offset, bias_shape);
      ops = ops.subspan(1);
    }
    const Chain chain(dnnl_post_ops_create);
    for (const PostOp& op : ops) {
      if (reads_tensor(op.operand)) {
        const int role = DNNL_ARG_ATTR_MULTIPLE_POST_OP(dnnl_post_ops_len(chain)) | DNNL_ARG_SRC_1;
        const Shaped& shaped = op.operand == PostOp::Operand::Full ? full : channel;
        check(dnnl_post_ops_append_binary(chain, binary_algorithm(op.fn),
                                          add_input(role, op.slot, op.dtype, op.offset, shaped)));
        continue;
      }
      for (const auto [algorithm, alpha, beta] : activations_for(op)) {
        check(dnnl_post_ops_append_eltwise(chain, algorithm, alpha, beta));
      }
    }
    check(dnnl_primitive_attr_set_post_ops(attributes_, chain));
    return bias;
  }

  static Shaped channel_of(const Ints& result) {
    Ints shape(result.size(), 1);
    shape.back() = result.back();
    return Shaped::dense(shape);
  }

  Choice choose(const MatMulProblem& problem, const PostOps& post_ops) {
    const Layout weights = add_operands(problem.a, Shaped::of(problem.a), problem.b, Shaped::of(problem.b));
    const Shaped result = Shaped::dense(evaluate(problem.result_shape())), channel = channel_of(result.shape);
    dnnl_memory_desc_t bias = add_post_ops(post_ops.chain, channel, channel, result);
    return Choice(dnnl_matmul_primitive_desc_create, engine(), inputs_[0].layout, weights, bias,
                  result.layout(post_ops.output), attributes_);
  }

  Choice choose(const ConvProblem& problem, const PostOps& post_ops) {
    const Layout weights = add_operands(problem.x, Shaped::of(problem.x).channels_second(), problem.w,
                                        Shaped::of(problem.w).channels_second().grouped(problem.conv.groups));
    const Ints shape = evaluate(problem.result_shape());
    const Shaped result = Shaped::dense(shape).channels_second();
    dnnl_memory_desc_t bias = add_post_ops(post_ops.chain, Shaped::dense({shape.back()}),
                                           channel_of(shape).channels_second(), result);
    const Window& window = problem.conv.window;
    // oneDNN counts the gaps between taps.
    Ints gaps = window.dilations;
    for (int64_t& gap : gaps) --gap;
    return Choice(dnnl_convolution_forward_primitive_desc_create, engine(), dnnl_forward_inference,
                  dnnl_convolution_direct, inputs_[0].layout, weights, bias, result.layout(post_ops.output),
                  window.strides.data(), gaps.data(), evaluate(window.pad_before).data(),
                  evaluate(window.pad_after).data(), attributes_);
  }

  Attributes attributes_;
  std::vector<Input> inputs_;
  bool packs_weights_ = false;
  std::shared_ptr<Choice> choice_;
  std::optional<Primitive> primitive_;
  std::string name_, packing_key_;
};

Refusal refusal(const Problem& problem) {
  const auto* matmul = problem.as<MatMulProblem>();
  const auto* conv = problem.as<ConvProblem>();
  if (!matmul && !conv) return "not a contraction";
  const View& x = matmul ? matmul->a : conv->x;
  if (!widens_to_f32(x.dtype)) return "not f32 or a narrow float";
  if (x.rank() > (conv ? 5 : DNNL_MAX_NDIMS)) return "too many axes";
  if (conv && !x.is_dense()) return "a strided image";
  if (conv && !conv->w.is_constant) return "the weights are not constant";
  const std::optional<PostOps> post_ops = post_ops_of(problem);
  if (!post_ops) return "the epilogue is no chain of post-ops";
  // The image, the weights, the result and the scratchpad are operands too.
  if (post_ops->chain.size() + 4 > max_operands) return "too many post-ops";
  for (const PostOp& op : post_ops->chain) {
    if (reads_tensor(op.operand) ? binary_algorithm(op.fn) == dnnl_alg_kind_undef
                                 : activations_for(op).empty()) {
      return format("no post-op for {}", name_of(op.fn));
    }
  }
  return std::nullopt;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host) {
  return std::make_unique<OneDnnLaunch>(problem, host);
}

}  // namespace
}  // namespace onednn

const Method onednn_method = {"onednn", onednn::refusal, onednn::launch};

}  // namespace ferrule::cpu
