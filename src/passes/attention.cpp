// Finds attention from its softmax outward. Whatever lies between the two matmuls becomes the scale and the
// bias, and operands are brought to rank 4 by views that the simplifier then cancels against the model's own.
#include <algorithm>
#include <cmath>

#include "passes/masks.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

/// Adding a score to this leaves it as it is, even in double.
constexpr double absorbing_fill = -1e30;

/// A node between the first matmul and the softmax, and the operand by which the scores reach it.
struct Link {
  const Node* node;
  int scores;
};

/// Whether the node changes only how the batch axes are grouped, or the float type, to no less than `dtype`.
bool keeps_matrices(const Node& node, DType dtype) {
  if (node.is<Cast>()) return is_float(node.input(0).dtype()) && is_lossless(dtype, node.input(0).dtype());
  if (!node.is<Reshape>() || node.input(0).rank() < 2) return false;
  return node.input(0).dim(-1) == node.output().dim(-1) && node.input(0).dim(-2) == node.output().dim(-2);
}

/// The `p` of `where(isnan(p), 0, p)`, if nothing else reads it.
std::optional<Value> before_nan_filter(Value value) {
  const Node* where = applied(value, Fn::Where);
  const Node* test = where ? applied(where->input(0), Fn::IsNan) : nullptr;
  if (!test || !is_splat(where->input(1), 0) || test->input(0) != where->input(2)) return std::nullopt;
  const Value p = where->input(2);
  if (p.users().size() != 2 || p.is_graph_output() || !test->output().has_one_user()) return std::nullopt;
  return p;
}

/// The softmax over the keys that gives `weights`, and serves nothing else.
const Node* find_softmax(Value weights, Attention& attention) {
  const DType dtype = weights.dtype();
  if (!weights.has_one_user()) return nullptr;
  while (!weights.producer<Softmax>()) {
    if (const auto unfiltered = before_nan_filter(weights)) {
      attention.zero_masked_rows = true;
      weights = *unfiltered;
    } else if (keeps_matrices(weights.node(), dtype) && weights.node().input(0).has_one_user()) {
      weights = weights.node().input(0);
    } else {
      return nullptr;
    }
  }
  const auto& softmax = weights.node().attrs<Softmax>();
  return softmax.axis == weights.rank() - 1 && !softmax.logarithm ? &weights.node() : nullptr;
}

bool is_scale(double factor) { return factor > 0 && std::isfinite(factor); }

bool carries_scores(const Link& link, DType dtype) {
  const Value result = link.node->output();
  if (applied(result, Fn::Add)) return true;
  if (applied(result, Fn::Where))
    return link.scores != 0 && splat_of(link.node->input(3 - link.scores)).value_or(0) < 0;
  const Scaled scaled = as_scaled(result);
  if (scaled.value == link.node->input(link.scores)) return is_scale(scaled.factor);
  return keeps_matrices(*link.node, dtype);
}

/// The matmul from which `scores` come. `links` receives the way from there.
const Node* find_product(Value scores, DType dtype, std::vector<Link>& links, int depth = 10) {
  if (!scores.has_one_user() || depth == 0) return nullptr;
  const Node& node = scores.node();
  if (node.is<MatMul>()) return &node;
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    if (!carries_scores({&node, i}, dtype) || std::ranges::count(node.inputs(), node.input(i)) > 1) continue;
    if (const Node* product = find_product(node.input(i), dtype, links, depth - 1)) {
      links.push_back({&node, i});
      return product;
    }
  }
  return nullptr;
}

/// [B, H, Sq, Sk]. Where the matmuls have one batch axis, a mask or the queries may tell how it splits.
Dims shape_of_scores(const Node& product, const std::vector<Link>& links) {
  const Value scores = product.output();
  Values witnesses = {scores};
  for (const Link& link : links) witnesses.push_back(link.node->output());
  for (const Link& link : links)
    witnesses.insert(witnesses.end(), link.node->inputs().begin(), link.node->inputs().end());
  witnesses.push_back(as_scaled(product.input(0)).value);

  const Dims batch(scores.shape().begin(), scores.shape().end() - 2);
  for (Value witness : witnesses) {
    if (witness.rank() != 4 && witness.producer<Reshape>()) witness = witness.node().input(0);
    if (witness.rank() == 4 && witness.dim(0) * witness.dim(1) == ferrule::product(batch)) {
      return {witness.dim(0), witness.dim(1), scores.dim(-2), scores.dim(-1)};
    }
  }
  if (batch.size() == 1) return {1, batch.front(), scores.dim(-2), scores.dim(-1)};
  return {batch.front(), ferrule::product(Dims(batch.begin() + 1, batch.end())), scores.dim(-2),
          scores.dim(-1)};
}

/// Queries or keys without the scales and widening casts among the views that lead to them.
Value bare_operand(Builder& b, Value x, DType dtype, double& scale) {
  const Node& node = x.node();
  if (const Scaled scaled = as_scaled(x); scaled.value != x && is_scale(scaled.factor)) {
    scale *= scaled.factor;
    return bare_operand(b, scaled.value, dtype, scale);
  }
  if (node.is<Cast>() && node.input(0).dtype() == dtype && is_lossless(dtype, x.dtype())) {
    return bare_operand(b, node.input(0), dtype, scale);
  }
  return is_view(node) ? b.make(node.op(), {bare_operand(b, node.input(0), dtype, scale)}) : x;
}

/// Rewrites the links as `scale * scores + bias`. The bias is null if there is none.
std::optional<Value> collect_bias(Builder& b, const std::vector<Link>& links, const Type& type,
                                  double& scale) {
  const Type wide{widened(type.dtype), type.shape};
  const auto masks = std::ranges::count_if(links, [](const Link& link) {
    return applied(link.node->output(), Fn::Add) || applied(link.node->output(), Fn::Where);
  });
  Value bias;
  double mildest_fill = -HUGE_VAL;
  for (const auto& [node, scores] : links) {
    if (applied(node->output(), Fn::Add)) {
      Value term = b.reshape(node->input(1 - scores), type.shape);
      if (term.dtype() != type.dtype || masks > 1) term = b.cast(term, wide.dtype);
      bias = bias ? b.add(bias, term) : term;
    } else if (applied(node->output(), Fn::Where)) {
      // A fill replaces the score, whereas a bias is added to it, which shows in a fully masked row. So a
      // mild fill is deepened, unless another mask might compete with it.
      const double fill = splat_of(node->input(3 - scores)).value_or(0);
      if (fill > absorbing_fill && masks > 1) return std::nullopt;
      mildest_fill = std::max(mildest_fill, fill);
      const Value shown = bias ? bias : b.full(wide, 0);
      const Value hidden = b.full(wide, std::min(fill, absorbing_fill));
      const Value condition = b.reshape(node->input(0), type.shape);
      bias = scores == 1 ? b.where(condition, shown, hidden) : b.where(condition, hidden, shown);
    } else if (const double factor = as_scaled(node->output()).factor; factor != 1) {
      scale *= factor;
      mildest_fill *= factor;
      if (bias) bias = b.mul(b.cast(bias, wide.dtype), factor);
    }
  }
  return mildest_fill <= masking_fill ? std::optional(bias) : std::nullopt;
}

/// matmul(softmax(... matmul(q, k^T) ...), v) -> attention(q, k, v, bias).
std::optional<Value> fuse_attention(Builder& b, const Node& node) {
  const DType dtype = node.output().dtype();
  Attention attention;
  std::vector<Link> links;
  const Node* softmax = find_softmax(node.input(0), attention);
  const Node* product = softmax ? find_product(softmax->input(0), dtype, links) : nullptr;
  if (!product || product->output().rank() < 3) return std::nullopt;

  b.set_node_name(softmax->name());
  const Dims shape = shape_of_scores(*product, links);
  const auto with_heads = [&](Value x) { return b.reshape(x, {shape[0], shape[1], x.dim(-2), x.dim(-1)}); };
  const Value q = bare_operand(b, product->input(0), dtype, attention.scale);
  const Value k = bare_operand(b, product->input(1), dtype, attention.scale);
  const auto bias = collect_bias(b, links, {dtype, shape}, attention.scale);
  if (!bias || q.dtype() != dtype || k.dtype() != dtype) return std::nullopt;

  Values operands = {with_heads(q), b.transpose(with_heads(k), {0, 1, 3, 2}), with_heads(node.input(1))};
  if (*bias) operands.push_back(*bias);
  return b.reshape(b.transpose(b.make(attention, operands), {0, 2, 1, 3}), node.output().shape());
}

/// The heads of which `x`, a [B, H, S, D], repeats each in turn.
std::optional<Value> distinct_heads(Builder& b, Value x) {
  const Value repeated = x.producer<Reshape>() ? x.node().input(0) : x;
  const Value heads = unbroadcast(repeated);
  const int axis = repeated.rank() - 3;
  if (heads == repeated || (axis != 1 && axis != 2) || heads.dim(axis) != 1) return std::nullopt;
  if (repeated.dim(0) != x.dim(0) || repeated.dim(-2) != x.dim(2) || repeated.dim(-1) != x.dim(3))
    return std::nullopt;
  Dims once = repeated.shape();
  once[axis] = 1;
  return b.reshape(b.broadcast(heads, once), {x.dim(0), once[1], x.dim(2), x.dim(3)});
}

std::optional<Value> share_key_heads(Builder& b, const Node& node) {
  const auto k = distinct_heads(b, node.input(1));
  const auto v = distinct_heads(b, node.input(2));
  if (!k || !v || k->dim(1) != v->dim(1) || k->dim(1) == node.input(1).dim(1)) return std::nullopt;
  Values operands = node.inputs();
  operands[1] = *k;
  operands[2] = *v;
  return b.make(node.op(), operands);
}

}  // namespace

void match_attention(Rewriter& rewriter) {
  rewriter.run({
      {"fuse_attention", MatMul::kind, Accuracy::Rounding, fuse_attention},
      {"share_key_heads", Attention::kind, Accuracy::Exact, share_key_heads},
  });
}

}  // namespace ferrule
