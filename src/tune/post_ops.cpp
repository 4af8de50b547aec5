#include "tune/post_ops.hpp"

#include <algorithm>

#include "region/indexing.hpp"

namespace ferrule {
namespace {

bool is_fixed(Dim offset) { return std::ranges::none_of(variables_of(offset), &Dim::is_index); }

/// Describes the value at `at` as the second operand of `op`.
bool describe_operand(const Region& epilogue, int at, Dim channel, PostOp& op) {
  const Instruction* source = &epilogue.body[at];
  if (source->code == Code::Convert && source->dtype == widened(epilogue.body[source->args[0]].dtype)) {
    source = &epilogue.body[source->args[0]];
  }
  op.dtype = source->dtype;
  if (source->code == Code::Literal) {
    op.operand = PostOp::Operand::Scalar;
    op.value = source->real;
    return true;
  }
  if (source->code != Code::Load || !source->guards.empty()) return false;
  const bool is_channel = is_fixed(source->index - channel);
  op.operand = is_channel ? PostOp::Operand::Channel : PostOp::Operand::Full;
  op.slot = source->slot;
  op.offset = source->index - (is_channel ? channel : epilogue.body.back().index);
  return is_fixed(op.offset);
}

}  // namespace

std::optional<PostOps> as_post_ops(const Region& epilogue, const Dims& result_shape) {
  const std::vector<Instruction>& body = epilogue.body;
  const auto result = std::ranges::find(body, Code::Result, &Instruction::code);
  if (!is_float(result->dtype) || !is_float(body.back().dtype)) return std::nullopt;
  const Dim channel = result_shape.back() == 1 ? 0 : epilogue.outer.back();

  PostOps ops = {.output = body.back().dtype};
  int current = static_cast<int>(result - body.begin());
  for (int at = current + 1; at + 1 < std::ssize(body); ++at) {
    const Instruction& link = body[at];
    if (std::ranges::count(link.args, current) == 0) continue;
    if (link.code == Code::Convert && body.back().args[0] == at) return ops;
    if (link.code != Code::Apply || link.dtype != result->dtype || link.args.size() > 2) return std::nullopt;
    PostOp& op = ops.chain.emplace_back(PostOp{.fn = link.fn});
    if (link.args.size() == 2) {
      const bool leads = link.args[0] == current;
      if (!leads && !is_commutative(link.fn)) return std::nullopt;
      if (!describe_operand(epilogue, link.args[leads ? 1 : 0], channel, op)) return std::nullopt;
    }
    current = at;
  }
  return body.back().args[0] == current ? std::optional(ops) : std::nullopt;
}

}  // namespace ferrule
