#include "ops/ops.hpp"

#include <array>

#include "ops/cached_attention.hpp"
#include "ops/control.hpp"
#include "ops/decompose.hpp"
#include "ops/fft.hpp"
#include "ops/infer.hpp"
#include "ops/loops/loops.hpp"
#include "ops/packed_matmul.hpp"
#include "ops/quantization.hpp"
#include "ops/random.hpp"
#include "ops/recurrence.hpp"
#include "ops/roi_pool.hpp"
#include "ops/scatter.hpp"
#include "ops/selection.hpp"
#include "ops/top_k.hpp"

namespace ferrule {
namespace {

constexpr size_t many = std::numeric_limits<size_t>::max();

/// Ties an attribute struct to its overloads of `infer`, and of either `decompose` or `run_loops`.
template <class Attributes, size_t LeastOperands, size_t MostOperands = LeastOperands>
constexpr OpKind define(std::string_view name) {
  OpKind kind{.name = name};
  kind.visit = [](const Op* from, Fields& fields) {
    Attributes attributes = from ? *from->as<Attributes>() : Attributes{};
    attributes.fields(fields);
    return Op(std::move(attributes));
  };
  kind.infer = [](const Op& op, const Types& inputs) {
    check_operand_count(op.name(), inputs.size(), LeastOperands, MostOperands);
    return Types{infer(*op.as<Attributes>(), inputs)};
  };
  if constexpr (requires(Attributes op, Builder b) { decompose(op, b, Values()); }) {
    kind.decompose = [](const Op& op, Graph& graph, const Values& inputs, const std::string& node_name) {
      Builder builder(graph, node_name);
      return Values{decompose(*op.as<Attributes>(), builder, inputs)};
    };
  } else {
    kind.evaluate = [](const Op& op, const Tensors& inputs, const Tensors& outputs,
                       const Bindings& bindings) {
      if (outputs[0].size() > 0) run_loops(*op.as<Attributes>(), {inputs, outputs[0], bindings});
    };
  }
  return kind;
}

}  // namespace

constinit const OpKind Constant::kind = define<Constant, 0>("constant");
constinit const OpKind Iota::kind = define<Iota, 0>("iota");
constinit const OpKind DimValue::kind = define<DimValue, 0>("dim_value");
constinit const OpKind Random::kind = define<Random, 0>("random");
constinit const OpKind Elementwise::kind = define<Elementwise, 0, many>("elementwise");
constinit const OpKind Cast::kind = define<Cast, 1>("cast");
constinit const OpKind Bitcast::kind = define<Bitcast, 1>("bitcast");
constinit const OpKind Reshape::kind = define<Reshape, 1>("reshape");
constinit const OpKind Transpose::kind = define<Transpose, 1>("transpose");
constinit const OpKind Broadcast::kind = define<Broadcast, 1>("broadcast");
constinit const OpKind Slice::kind = define<Slice, 1>("slice");
constinit const OpKind Pad::kind = define<Pad, 2>("pad");
constinit const OpKind Concat::kind = define<Concat, 1, many>("concat");
constinit const OpKind Gather::kind = define<Gather, 2, many>("gather");
constinit const OpKind Scatter::kind = define<Scatter, 3>("scatter");
constinit const OpKind Reduce::kind = define<Reduce, 1>("reduce");
constinit const OpKind Scan::kind = define<Scan, 1>("scan");
constinit const OpKind WindowReduce::kind = define<WindowReduce, 1>("window_reduce");
constinit const OpKind TopK::kind = define<TopK, 1>("top_k");
constinit const OpKind RoiPool::kind = define<RoiPool, 4>("roi_pool");
constinit const OpKind Fft::kind = define<Fft, 1>("fft");
constinit const OpKind NonZero::kind = define<NonZero, 1>("non_zero");
constinit const OpKind Suppress::kind = define<Suppress, 4>("suppress");
constinit const OpKind MatMul::kind = define<MatMul, 2>("matmul");
constinit const OpKind PackedMatMul::kind = define<PackedMatMul, 2>("packed_matmul");
constinit const OpKind Conv::kind = define<Conv, 2>("conv");
constinit const OpKind Softmax::kind = define<Softmax, 1>("softmax");
constinit const OpKind Normalize::kind = define<Normalize, 1>("normalize");
constinit const OpKind ArgReduce::kind = define<ArgReduce, 1>("arg_reduce");
constinit const OpKind ConvTranspose::kind = define<ConvTranspose, 2>("conv_transpose");
constinit const OpKind Attention::kind = define<Attention, 3, 4>("attention");
constinit const OpKind CachedAttention::kind = define<CachedAttention, 4, 6>("cached_attention");
constinit const OpKind Recurrence::kind = define<Recurrence, 4>("recurrence");
constinit const OpKind Quantize::kind = define<Quantize, 2, 3>("quantize");
constinit const OpKind Dequantize::kind = define<Dequantize, 2, 3>("dequantize");
constinit const OpKind Unpack::kind = define<Unpack, 1>("unpack");

std::span<const std::string_view> scan_kind_names() {
  static constexpr auto names = std::to_array<std::string_view>({"sum", "prod", "log_sum_exp"});
  return names;
}

std::span<const OpKind* const> all_ops() {
  static constexpr std::array kinds{
      &ArgReduce::kind,  &Attention::kind,    &Bitcast::kind,     &Broadcast::kind,   &CachedAttention::kind,
      &Cast::kind,       &Concat::kind,       &Constant::kind,    &Conv::kind,        &ConvTranspose::kind,
      &Dequantize::kind, &DimValue::kind,     &Elementwise::kind, &Fft::kind,         &Gather::kind,
      &If::kind,         &Iota::kind,         &Loop::kind,        &MatMul::kind,      &NonZero::kind,
      &Normalize::kind,  &PackedMatMul::kind, &Pad::kind,         &Quantize::kind,    &Random::kind,
      &ReadSizes::kind,  &Recurrence::kind,   &Reduce::kind,      &Reshape::kind,     &RoiPool::kind,
      &Scan::kind,       &Scatter::kind,      &Slice::kind,       &Softmax::kind,     &Suppress::kind,
      &TopK::kind,       &Transpose::kind,    &Unpack::kind,      &WindowReduce::kind};
  return kinds;
}

}  // namespace ferrule
