// A group of a channels-last image is a few channels of every pixel, which is no row that a kernel could read
// well. So unless a solver takes the norm whole, each line of each channel gets its moments first, and those
// are pooled as Chan, Golub and LeVeque do.
#include "ops/group_norm.hpp"

#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

/// For x[N, spatial..., groups, members].
std::optional<Value> split_group_norm(Builder& b, const Node& node) {
  constexpr int64_t most_members = 128, longest_line = 256;
  const auto& norm = node.attrs<Normalize>();
  const Value x = node.input(0);
  if (!normalizes_groups(norm, x.rank()) || !known_le(x.dim(-1), most_members)) return std::nullopt;
  const Dims space(x.shape().begin() + 1, x.shape().end() - 2);
  if (!known_lt(0, product(space))) return std::nullopt;

  const Dim items = x.dim(0), groups = x.dim(-2), members = x.dim(-1), channels = groups * members;
  const bool is_one_line = typical(product(space)) <= longest_line;
  const Dim length = is_one_line ? product(space) : space.back();
  const Dim lines = is_one_line ? 1 : product({space.begin(), space.end() - 1});
  // Each reader widens a view of its own, or else the wide image would be stored between them.
  const auto wide = [&](const Dims& shape) { return b.cast(b.reshape(x, shape), widened(x.dtype())); };

  const Value by_lines = wide({items * lines, length, channels});
  const Value line_mean = b.reduce(ReduceKind::Mean, by_lines, {1}), deviation = b.sub(by_lines, line_mean);
  const Value line_variance = b.reduce(ReduceKind::Mean, b.mul(deviation, deviation), {1});

  // Every channel works its group's moments out, so that the last step reads whole vectors of them.
  const auto for_each_member = [&](Value moments) {
    return b.broadcast(b.reshape(moments, {items, lines, groups, 1, members}),
                       {items, lines, groups, members, members});
  };
  const Value mean = b.reduce(ReduceKind::Mean, for_each_member(line_mean), {1, 4});
  const Value shift = b.sub(for_each_member(line_mean), mean);
  const Value variance =
      b.reduce(ReduceKind::Mean, b.add(for_each_member(line_variance), b.mul(shift, shift)), {1, 4});
  const Value scale = b.apply(Fn::Rsqrt, b.add(variance, norm.epsilon));

  const Dims by_channel = {items, 1, 1, channels};
  const Value centred = b.sub(wide({items, lines, length, channels}), b.reshape(mean, by_channel));
  // The scale is the first operand, so that each step of moments comes whole before what reads it.
  return b.reshape(b.cast(b.mul(b.reshape(scale, by_channel), centred), x.dtype()), x.shape());
}

}  // namespace

void split_group_norms(Rewriter& rewriter) {
  const auto unless_claimed = [&](Builder& b, const Node& node) {
    const auto& claims = rewriter.options().claims;
    return claims && claims(node) ? std::nullopt : split_group_norm(b, node);
  };
  rewriter.run({{"split_group_norm", Normalize::kind, Accuracy::Rounding, unless_claimed}});
}

}  // namespace ferrule
