// Convolutions and matrix products as oneDNN primitives.
#include "target/cpu/contraction_solver.hpp"
#include "target/cpu/onednn/post_ops.hpp"
#include "target/cpu/operands.hpp"
#include "tune/layouts.hpp"

namespace ferrule::cpu {
namespace onednn {
namespace {

/// The configuration in which oneDNN lays out even channels-last images as it likes.
constexpr std::string_view blocked = "blocked";

Shaped channel_of(const Ints& result) {
  Ints shape(result.size(), 1);
  shape.back() = result.back();
  return Shaped::dense(shape);
}

Choice describe_product(Call& call, const MatMulProblem& problem, const PostOps& post_ops) {
  const auto add = [&](int role, int slot, const View& view, Freedom freedom) {
    return call.add({role, slot, view.dtype, view.offset.value(), Shaped::of(view)}, freedom);
  };
  const Shaped result = Shaped::dense(evaluate(problem.result_shape())), channel = channel_of(result.shape);
  const auto* a = add(DNNL_ARG_SRC, 0, problem.a, Freedom::InPlace);
  const auto* b =
      add(DNNL_ARG_WEIGHTS, 1, problem.b, problem.b.is_constant ? Freedom::PackedOnce : Freedom::InPlace);
  const auto* out =
      call.add({DNNL_ARG_DST, Argument::output_slot, post_ops.output, 0, result}, Freedom::InPlace);
  const auto* bias = add_post_ops(call, post_ops.chain, {channel, channel, result});
  return Choice(dnnl_matmul_primitive_desc_create, engine(), a, b, bias, out, call.attributes());
}

Choice describe_conv(Call& call, const ConvProblem& problem, const PostOps& post_ops, bool is_blocked) {
  const auto add = [&](const View& view, int role, int role_of_gradient) {
    const bool is_result = &view == &problem.result(), is_weights = &view == &problem.w;
    const bool is_forward = problem.direction == Direction::Forward;
    const bool is_gradient = !is_forward && (is_result || &view == &problem.y);
    const int slot = is_result ? Argument::output_slot : &view == &problem.input(0) ? 0 : 1;
    const Freedom freedom = is_weights && view.is_constant                 ? Freedom::PackedOnce
                            : is_weights || is_blocked || !view.is_dense() ? Freedom::CopiedEachRun
                                                                           : Freedom::InPlace;
    return call.add(
        {is_gradient ? role_of_gradient : role, slot, is_result ? post_ops.output : view.dtype,
         view.offset.value(), Shaped::of_conv(view).grouped(is_weights ? problem.conv.groups : 1)},
        freedom);
  };
  const auto* x = add(problem.x, DNNL_ARG_SRC, DNNL_ARG_DIFF_SRC);
  const auto* w = add(problem.w, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_WEIGHTS);
  const auto* y = add(problem.y, DNNL_ARG_DST, DNNL_ARG_DIFF_DST);
  const Window& window = problem.conv.window;
  const Ints before = evaluate(window.pad_before), after = evaluate(window.pad_after);
  // oneDNN counts the gaps between taps.
  Ints gaps = window.dilations;
  for (int64_t& gap : gaps) --gap;

  if (problem.direction == Direction::BackwardData) {
    return Choice(dnnl_convolution_backward_data_primitive_desc_create, engine(), dnnl_convolution_direct, x,
                  w, y, window.strides.data(), gaps.data(), before.data(), after.data(), nullptr,
                  call.attributes());
  }
  if (problem.direction == Direction::BackwardWeights) {
    return Choice(dnnl_convolution_backward_weights_primitive_desc_create, engine(), dnnl_convolution_direct,
                  x, w, nullptr, y, window.strides.data(), gaps.data(), before.data(), after.data(), nullptr,
                  call.attributes());
  }
  const Ints shape = evaluate(problem.y.shape);
  const auto* bias = add_post_ops(
      call, post_ops.chain,
      {Shaped::dense({shape.back()}), channel_of(shape).channels_second(), Shaped::of_conv(problem.y)});
  return Choice(dnnl_convolution_forward_primitive_desc_create, engine(), dnnl_forward_inference,
                dnnl_convolution_direct, x, w, bias, y, window.strides.data(), gaps.data(), before.data(),
                after.data(), call.attributes());
}

bool is_int8(const ConvProblem& conv) { return conv.x.dtype == DType::I8 && conv.y.dtype == DType::I32; }

Refusal int8_refusal(const ConvProblem& conv) {
  const auto has = [](dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; };
  if (!has(dnnl_cpu_isa_avx512_core_vnni) && !has(dnnl_cpu_isa_avx2_vnni))
    return "without VNNI its sums saturate";
  if (conv.direction != Direction::Forward || conv.epilogue.body.size() != 2)
    return "needs a plain forward sum";
  // Packed while weights load side by side, their sums for each channel depend on what the memory held.
  if (conv.w.is_constant) return "it packs 8-bit weights wrongly";
  // A sum passes through f32 on its way out, and a product is at most 2^14.
  if (!known_le(product({conv.w.shape.begin() + 1, conv.w.shape.end()}), 1024))
    return "a sum of more than 1024 terms could be rounded";
  return std::nullopt;
}

Refusal refusal(const Problem& problem) {
  const auto* conv = problem.as<ConvProblem>();
  const View& x = conv ? conv->x : problem.as<MatMulProblem>()->a;
  if (x.rank() > (conv ? 5 : DNNL_MAX_NDIMS)) return "too many axes";
  if (conv && !has_library_layouts(*conv)) return "needs dense tensors";
  if (conv && is_int8(*conv)) return int8_refusal(*conv);
  if (!widens_to_f32(x.dtype)) return "not f32 or a narrow float";
  const std::optional<PostOps> post_ops = post_ops_of(problem);
  if (!post_ops) return "the epilogue is no chain of post-ops";
  if (conv && conv->direction != Direction::Forward && !post_ops->chain.empty())
    return "fuses nothing in a backward direction";
  return objection_to(post_ops->chain);
}

/// Reordering on each run puts it behind our own micro-kernel.
double relative_time(const Problem& problem) {
  const auto* conv = problem.as<ConvProblem>();
  return !conv || (conv->w.is_constant && conv->x.is_dense() && conv->y.is_dense()) ? 1.05 : 1.25;
}

std::vector<std::string> configurations(const Problem& problem, Effort /*effort*/) {
  const auto* conv = problem.as<ConvProblem>();
  if (conv && (conv->x.is_dense() || conv->y.is_dense())) return {std::string(blocked)};
  return {};
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host, std::string_view configuration) {
  // A primitive's blocking is chosen for the number of threads.
  const ThreadLimit limit(host.threads);
  const auto* conv = problem.as<ConvProblem>();
  const PostOps post_ops =
      conv && is_int8(*conv) ? PostOps{.output = DType::I32} : required_post_ops(problem);
  const auto make = [&](bool widens) {
    auto call = std::make_unique<Call>(widens);
    call->adopt(conv ? describe_conv(*call, *conv, post_ops, configuration == blocked)
                     : describe_product(*call, std::get<MatMulProblem>(problem.work), post_ops));
    return call;
  };
  try {
    return make(false);
  } catch (const Declined&) {
    // Few processors compute in narrow floats. Our micro-kernel widens them without whole copies, where it
    // can.
    if (!conv || !is_narrow_float(conv->x.dtype) || !gemm_method.refusal(problem)) throw;
    return make(true);
  }
}

std::string library() {
  const dnnl_version_t& version = *dnnl_version();
  return format("oneDNN {}.{}.{}", version.major, version.minor, version.patch);
}

}  // namespace
}  // namespace onednn

const ContractionMethod onednn_method = {
    "onednn",       "ConvImplicitGemmOneDnn", onednn::refusal, onednn::relative_time,
    onednn::launch, onednn::configurations,   onednn::library};

}  // namespace ferrule::cpu
