// Simplifies data movement. A chain of views tends to broadcast(transpose(reshapes and slices)): with the
// broadcast outermost, arithmetic can be done on the small tensor, and transposes meet and cancel.
#include <algorithm>

#include "ops/limits.hpp"
#include "passes/axes.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

/// A reshape, broadcast, pad or reduction that keeps the shape does nothing.
std::optional<Value> drop_if_same_shape(Builder&, const Node& node) {
  if (node.input(0).type() != node.output().type()) return std::nullopt;
  return node.input(0);
}

/// reshape(reshape(x)) -> reshape(x), and the same for broadcasts.
std::optional<Value> skip_inner_view(Builder& b, const Node& node) {
  const Node& inner = node.input(0).node();
  if (&inner.op().kind() != &node.op().kind()) return std::nullopt;
  return b.make(node.op(), inner.inputs());
}

std::optional<Value> reshape_broadcast(Builder& b, const Node& node) {
  if (!node.input(0).producer<Broadcast>()) return std::nullopt;
  const Value x = unbroadcast(node.input(0));
  const auto shape = reshape_before_broadcast(x.shape(), node.input(0).shape(), node.output().shape());
  if (!shape) return std::nullopt;
  return b.broadcast(b.reshape(x, *shape), node.output().shape());
}

std::optional<Value> reshape_transpose(Builder& b, const Node& node) {
  const Node* transpose = node.input(0).producer<Transpose>();
  if (!transpose) return std::nullopt;
  const Value x = transpose->input(0);
  const auto views =
      reshape_before_transpose(x.shape(), transpose->attrs<Transpose>().perm, node.output().shape());
  if (!views || !moves_only_unit_axes(x.shape(), views->merging)) return std::nullopt;
  return b.transpose(b.reshape(x, views->shape), views->perm);
}

/// reshape(softmax(reshape(x))) -> softmax(x), for the same rows. ONNX's version converter writes the first.
std::optional<Value> reshape_softmax(Builder& b, const Node& node) {
  const Node* softmax = node.input(0).has_one_user() ? node.input(0).producer<Softmax>() : nullptr;
  if (!softmax || !softmax->input(0).producer<Reshape>()) return std::nullopt;
  const Value rows = softmax->input(0), x = rows.node().input(0);
  const auto [axis, logarithm] = softmax->attrs<Softmax>();
  if (x.type() != node.output().type() || x.rank() == 0 || axis != rows.rank() - 1 ||
      x.dim(-1) != rows.dim(-1))
    return std::nullopt;
  b.set_node_name(softmax->name());
  return b.make(Softmax{x.rank() - 1, logarithm}, {x});
}

std::optional<Value> transpose_transpose(Builder& b, const Node& node) {
  const Node* inner = node.input(0).producer<Transpose>();
  if (!inner) return std::nullopt;
  return b.transpose(inner->input(0), permuted(inner->attrs<Transpose>().perm, node.attrs<Transpose>().perm));
}

std::optional<Value> transpose_broadcast(Builder& b, const Node& node) {
  if (!node.input(0).producer<Broadcast>()) return std::nullopt;
  return b.broadcast(b.make(node.op(), {unbroadcast(node.input(0))}), node.output().shape());
}

std::optional<Value> transpose_to_reshape(Builder& b, const Node& node) {
  if (!moves_only_unit_axes(node.input(0).shape(), node.attrs<Transpose>().perm)) return std::nullopt;
  return b.reshape(node.input(0), node.output().shape());
}

std::optional<Value> drop_whole_slice(Builder&, const Node& node) {
  const auto& slice = node.attrs<Slice>();
  if (slice.sizes != node.input(0).shape()) return std::nullopt;
  for (size_t axis = 0; axis < slice.sizes.size(); ++axis) {
    if (slice.steps[axis] != 1 && slice.sizes[axis] != 1) return std::nullopt;
  }
  return node.input(0);
}

std::optional<Value> slice_slice(Builder& b, const Node& node) {
  const Node* inner = node.input(0).producer<Slice>();
  if (!inner) return std::nullopt;
  const auto& first = inner->attrs<Slice>();
  Slice both = node.attrs<Slice>();
  for (size_t axis = 0; axis < both.sizes.size(); ++axis) {
    both.starts[axis] = first.starts[axis] + both.starts[axis] * first.steps[axis];
    if (__builtin_mul_overflow(both.steps[axis], first.steps[axis], &both.steps[axis])) return std::nullopt;
  }
  return b.make(both, inner->inputs());
}

std::optional<Value> slice_broadcast(Builder& b, const Node& node) {
  if (!node.input(0).producer<Broadcast>()) return std::nullopt;
  const Value x = unbroadcast(node.input(0));
  Slice slice = node.attrs<Slice>();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1) slice.starts[axis] = 0, slice.sizes[axis] = 1, slice.steps[axis] = 1;
  }
  return b.broadcast(b.make(slice, {x}), node.output().shape());
}

std::optional<Value> slice_transpose(Builder& b, const Node& node) {
  const Node* transpose = node.input(0).producer<Transpose>();
  if (!transpose) return std::nullopt;
  const Ints back = inverse_permutation(transpose->attrs<Transpose>().perm);
  const auto& [starts, sizes, steps] = node.attrs<Slice>();
  const Slice slice{permuted(starts, back), permuted(sizes, back), permuted(steps, back)};
  return b.make(transpose->op(), {b.make(slice, transpose->inputs())});
}

/// A slice that lies within one part of a concat reads that part.
std::optional<Value> slice_concat(Builder& b, const Node& node) {
  const Node* concat = node.input(0).producer<Concat>();
  if (!concat) return std::nullopt;
  const int64_t axis = concat->attrs<Concat>().axis;
  Slice slice = node.attrs<Slice>();
  Dim& first = slice.starts[axis];
  for (const Value part : concat->inputs()) {
    const auto is_inside = [&](Dim at) { return known_le(0, at) && known_lt(at, part.dim(axis)); };
    const bool is_whole = first == 0 && slice.sizes[axis] == part.dim(axis) && slice.steps[axis] == 1;
    if (is_whole || (is_inside(first) && is_inside(first + (slice.sizes[axis] - 1) * slice.steps[axis]))) {
      return b.make(slice, {part});
    }
    first = first - part.dim(axis);
  }
  return std::nullopt;
}

/// One slice for two that are neighbours along `axis` in the same tensor.
std::optional<Value> joined_slices(Builder& b, Value left, Value right, int64_t axis) {
  if (!left.producer<Slice>() || !right.producer<Slice>()) return std::nullopt;
  if (left.node().input(0) != right.node().input(0)) return std::nullopt;
  Slice slice = left.node().attrs<Slice>();
  const auto& next = right.node().attrs<Slice>();
  Dims end = slice.starts;
  end[axis] += slice.sizes[axis] * slice.steps[axis];
  if (next.starts != end || next.steps != slice.steps) return std::nullopt;
  slice.sizes[axis] += next.sizes[axis];
  return b.make(slice, left.node().inputs());
}

/// Drops empty parts, takes in the parts of inner concats, and joins what was split.
std::optional<Value> tidy_concat(Builder& b, const Node& node) {
  const int64_t axis = node.attrs<Concat>().axis;
  Values parts;
  size_t width = node.inputs().size();
  for (const Value part : node.inputs()) {
    if (part.dim(axis) == 0) continue;
    const Node* inner = part.producer<Concat>();
    if (inner && inner->attrs<Concat>().axis == axis && part.has_one_user() &&
        std::ranges::count(node.inputs(), part) == 1 && width + inner->inputs().size() - 1 <= widest_concat) {
      width += inner->inputs().size() - 1;
      parts.insert(parts.end(), inner->inputs().begin(), inner->inputs().end());
    } else if (const auto joined =
                   parts.empty() ? std::nullopt : joined_slices(b, parts.back(), part, axis)) {
      parts.back() = *joined;
    } else {
      parts.push_back(part);
    }
  }
  if (parts.empty()) return node.input(0);
  return parts.size() == 1 ? parts.front() : b.make(node.op(), parts);
}

}  // namespace

Rules movement_rules() {
  using enum Accuracy;
  return {
      {"drop_reshape", Reshape::kind, Exact, drop_if_same_shape},
      {"drop_broadcast", Broadcast::kind, Exact, drop_if_same_shape},
      {"drop_pad", Pad::kind, Exact, drop_if_same_shape},
      {"drop_reduce", Reduce::kind, Exact, drop_if_same_shape},
      {"reshape_reshape", Reshape::kind, Exact, skip_inner_view},
      {"reshape_broadcast", Reshape::kind, Exact, reshape_broadcast},
      {"reshape_transpose", Reshape::kind, Exact, reshape_transpose},
      {"reshape_softmax", Reshape::kind, Exact, reshape_softmax},
      {"broadcast_broadcast", Broadcast::kind, Exact, skip_inner_view},
      {"transpose_transpose", Transpose::kind, Exact, transpose_transpose},
      {"transpose_broadcast", Transpose::kind, Exact, transpose_broadcast},
      {"transpose_to_reshape", Transpose::kind, Exact, transpose_to_reshape},
      {"drop_whole_slice", Slice::kind, Exact, drop_whole_slice},
      {"slice_slice", Slice::kind, Exact, slice_slice},
      {"slice_broadcast", Slice::kind, Exact, slice_broadcast},
      {"slice_transpose", Slice::kind, Exact, slice_transpose},
      {"slice_concat", Slice::kind, Exact, slice_concat},
      {"tidy_concat", Concat::kind, Exact, tidy_concat},
  };
}

}  // namespace ferrule
