#include "target/cpu/gemm/epilogue.hpp"

#include <algorithm>

#include "target/cpu/simd/kernels.hpp"

namespace ferrule::cpu {

Epilogue::Epilogue(const PostOps& post_ops, const Simd& simd)
    : simd_(simd), output_(post_ops.output, nullptr) {
  const std::vector<PostOp>& ops = post_ops.chain;
  for (const PostOp& op : ops) {
    chain_.push_back({map_kernel(simd, op.fn, DType::F32), op.operand, static_cast<float>(op.value), op.slot,
                      op.offset.value(), Elements(op.dtype, nullptr)});
  }
  const auto other = std::ranges::find_if_not(ops, [](const PostOp& op) {
    return op.fn == Fn::Add && reads_tensor(op.operand) && op.dtype == DType::F32;
  });
  additions_ = std::min<size_t>(other - ops.begin(), most_additions);
  relu_ = additions_ < ops.size() && ops[additions_].fn == Fn::Relu;
}

std::pair<Elements, int64_t> Epilogue::Link::rows_in(const Block& block, const Arguments& arguments) const {
  const Elements start = type.at(arguments.inputs[slot]) + offset;
  if (operand == PostOp::Operand::Full) return {start + block.first, block.stride};
  return {start + block.channel, 0};
}

void Epilogue::finish(PanelProduct product, const Block& block, const Arguments& arguments) const {
  float* sums = product.c;
  const Elements output = output_.at(arguments.outputs[0]) + block.first;
  std::span<const Link> remaining = chain_;
  Addend addends[1 + most_additions];
  // The micro-kernel reads and writes whole vectors.
  if (block.columns == block.width) {
    Addend* end = std::ranges::copy(product.addends, addends).out;
    for (const Link& link : remaining.first(additions_)) {
      const auto [first, stride] = link.rows_in(block, arguments);
      *end++ = {first.data<float>(), stride};
    }
    product.addends = {addends, end};
    product.relu = relu_;
    remaining = remaining.subspan(additions_ + (relu_ ? 1 : 0));
    if (remaining.empty() && output.dtype() == DType::F32) {
      product.c = output.data<float>(), product.c_stride = block.stride;
      return simd_.multiply(product);
    }
  }
  simd_.multiply(product);
  for (const Link& link : remaining) apply(link, sums, block, arguments);
  for (int64_t row = 0; row < block.rows; ++row) {
    copy_elements(simd_, sums + row * block.width, output + row * block.stride, block.columns);
  }
}

void Epilogue::apply(const Link& link, float* sums, const Block& block, const Arguments& arguments) const {
  if (!reads_tensor(link.operand))
    return link.kernel(sums, {&link.scalar, true}, {}, sums, block.rows * block.width);
  const auto [first, stride] = link.rows_in(block, arguments);
  const bool is_f32 = first.dtype() == DType::F32;
  alignas(64) float widened[max_panel_width];
  for (int64_t row = 0; row < block.rows; ++row, sums += block.width) {
    const Elements operand = first + row * stride;
    if (!is_f32 && (row == 0 || stride != 0)) copy_elements(simd_, operand, widened, block.columns);
    link.kernel(sums, is_f32 ? operand.data<float>() : widened, {}, sums, block.columns);
  }
}

}  // namespace ferrule::cpu
