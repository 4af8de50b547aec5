#include "target/cpu/gemm/epilogue.hpp"

#include <algorithm>
#include <cmath>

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
  in_registers_ = additions_;
  const auto take_bound = [&](Fn fn, float unbounded) {
    if (in_registers_ == ops.size()) return unbounded;
    const PostOp& op = ops[in_registers_];
    const bool is_bound = op.is(fn, PostOp::Operand::Scalar) && !std::isnan(op.value);
    if (!is_bound && !(fn == Fn::Max && op.fn == Fn::Relu)) return unbounded;
    ++in_registers_;
    return is_bound ? static_cast<float>(op.value) : 0;
  };
  least_ = take_bound(Fn::Max, -std::numeric_limits<float>::infinity());
  most_ = take_bound(Fn::Min, std::numeric_limits<float>::infinity());
}

std::pair<Elements, int64_t> Epilogue::Link::rows_in(const Block& block, const Arguments& arguments) const {
  const Elements start = type.at(arguments.inputs[slot]) + offset;
  if (operand == PostOp::Operand::Full) return {start + block.first, block.stride};
  return {start + block.channel, 0};
}

void Epilogue::finish(PanelProduct product, const Block& block, const Arguments& arguments,
                      float* spare) const {
  Addend addends[1 + most_additions];
  Addend* end = std::ranges::copy(product.addends, addends).out;
  for (const Link& link : std::span(chain_).first(additions_)) {
    const auto [first, stride] = link.rows_in(block, arguments);
    *end++ = {first.data<float>(), stride};
  }
  product.addends = {addends, end};
  product.least = least_, product.most = most_;
  const bool is_whole_chain = in_registers_ == chain_.size() && output_.dtype() == DType::F32;
  if (is_whole_chain)
    product.c = static_cast<float*>(arguments.outputs[0]) + block.first, product.c_stride = block.stride;
  simd_.multiply(product);
  if (!is_whole_chain) apply(product.c, block, arguments, spare, in_registers_);
}

void Epilogue::apply(float* sums, const Block& block, const Arguments& arguments, float* spare,
                     size_t first) const {
  for (const Link& link : std::span(chain_).subspan(first)) {
    Lanes operand(&link.scalar, true);
    if (reads_tensor(link.operand)) {
      const auto [start, stride] = link.rows_in(block, arguments);
      copy_lines(simd_, start, stride, spare, block.columns, block.rows, block.columns);
      operand = spare;
    }
    link.kernel(sums, operand, {}, sums, block.rows * block.columns);
  }
  copy_lines(simd_, sums, block.columns, output_.at(arguments.outputs[0]) + block.first, block.stride,
             block.rows, block.columns);
}

}  // namespace ferrule::cpu
