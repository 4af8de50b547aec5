// Carries channels-last from each convolution or pooling to the next. One forward walk keeps every value as
// a stored tensor and a pending transpose. An operator that does not care about the order of axes works on
// the stored tensor; any other gets the transpose done, and for a convolution that is no transpose at all.
#include <algorithm>

#include "ops/quantization.hpp"
#include "passes/axes.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

bool wants_channels_last(const Node& node) {
  return node.is<Conv>() || node.is<ConvTranspose>() || node.is<WindowReduce>();
}

/// The transpose by which a channels-last image comes to a group norm. Its order is worth keeping too.
bool leads_to_group_norm(const Node& node) {
  const auto* transpose = node.op().as<Transpose>();
  return transpose != nullptr && transpose->perm.size() > 3 &&
         transpose->perm[1] == std::ssize(transpose->perm) - 2 &&
         std::ranges::any_of(node.output().users(), &Node::is<Normalize>);
}

/// `transpose(stored, perm)`.
struct Placed {
  Value stored;
  Ints perm;
  /// The stored order is that of a convolution or pooling, and so worth keeping.
  bool anchored = false;
};

/// `op` for operands that are stored with their axis `i` at `perm[i]`, if it takes any order.
std::optional<Op> reordered(const Op& op, const Ints& perm) {
  const Ints back = inverse_permutation(perm);
  const auto with_axis = [&](auto attributes) {
    attributes.axis = perm[attributes.axis];
    return attributes;
  };
  const auto with_axes = [&](auto attributes) {
    attributes.axes = permuted(perm, attributes.axes);
    std::ranges::sort(attributes.axes);
    return attributes;
  };
  if (op.as<Elementwise>() || op.as<Cast>() || op.as<Quantize>() || op.as<Dequantize>()) return op;
  if (const auto* broadcast = op.as<Broadcast>()) return Broadcast{permuted(broadcast->shape, back)};
  if (const auto* pad = op.as<Pad>()) return Pad{permuted(pad->before, back), permuted(pad->after, back)};
  if (const auto* slice = op.as<Slice>()) {
    return Slice{permuted(slice->starts, back), permuted(slice->sizes, back), permuted(slice->steps, back)};
  }
  if (const auto* concat = op.as<Concat>()) return with_axis(*concat);
  if (const auto* gather = op.as<Gather>()) return with_axis(*gather);
  if (const auto* scan = op.as<Scan>()) return with_axis(*scan);
  if (const auto* softmax = op.as<Softmax>()) return with_axis(*softmax);
  if (const auto* extreme = op.as<ArgReduce>()) return with_axis(*extreme);
  if (const auto* reduce = op.as<Reduce>()) return with_axes(*reduce);
  if (const auto* normalize = op.as<Normalize>()) return with_axes(*normalize);
  return std::nullopt;
}

/// PyTorch exports a group norm on [N, groups, all the rest]. With its axes apart, it takes any order.
std::optional<Value> keep_axes_of_group_norm(Builder& b, const Node& reshape) {
  const Value normal = reshape.input(0), result = reshape.output();
  const Node* norm = normal.has_one_user() ? normal.producer<Normalize>() : nullptr;
  if (!norm || normal.rank() != 3 || norm->attrs<Normalize>().axes != Ints{2} || result.rank() < 3 ||
      result.dim(0) != normal.dim(0) || !known_lt(0, normal.dim(1)) ||
      !known_multiple(result.dim(1), normal.dim(1))) {
    return std::nullopt;
  }
  Dims shape = result.shape();
  shape[1] = floor_div(shape[1], normal.dim(1));
  shape.insert(shape.begin() + 1, normal.dim(1));
  Normalize apart = norm->attrs<Normalize>();
  while (apart.axes.size() + 2 < shape.size()) apart.axes.push_back(apart.axes.back() + 1);
  b.set_node_name(norm->name());
  return b.reshape(b.make(apart, {b.reshape(norm->input(0), shape)}), result.shape());
}

class LayoutCarrier {
 public:
  explicit LayoutCarrier(const Graph& source) : graph_(with_guards_of(source)), b_(graph_), placed_(source) {
    for (const auto& [name, value] : source.inputs()) {
      placed_[value] = {graph_.add_input(name, value.type()), identity_permutation(value.rank())};
    }
    for (const Node* node : source.sorted()) {
      b_.set_node_name(node->name());
      if (!node->is<Parameter>() && !carry(*node)) copy(*node);
    }
    for (const auto& [name, value] : source.outputs()) {
      b_.set_node_name(value.node().name());
      graph_.add_output(name, plain(value));
    }
  }

  Graph take() { return std::move(graph_); }

 private:
  /// The tensor that gives `value` when transposed by `perm`.
  Value stored_as(Value value, const Ints& perm) {
    const Placed& placed = placed_[value];
    return b_.transpose(placed.stored, permuted(placed.perm, inverse_permutation(perm)));
  }

  Value plain(Value value) { return stored_as(value, identity_permutation(value.rank())); }

  void copy(const Node& node) {
    Values operands;
    for (const Value operand : node.inputs()) operands.push_back(plain(operand));
    const Node& copied = graph_.add(node.op(), operands, node.name());
    for (const Value result : node.outputs()) {
      placed_[result] = {copied.output(result.index()), identity_permutation(result.rank()),
                         wants_channels_last(node)};
    }
  }

  /// The operand whose order the others take. Broadcasts and constants take any order at no cost.
  Placed leader_of(const Values& operands) {
    return placed_[std::ranges::max(operands, {}, [&](Value operand) {
      const Placed& placed = placed_[operand];
      const bool is_free = operand.producer<Broadcast>() || constant_of(operand);
      const bool is_permuted = !moves_only_unit_axes(placed.stored.shape(), placed.perm);
      return std::tuple(!is_free, placed.anchored, placed.anchored == is_permuted);
    })];
  }

  bool carry(const Node& node) {
    if (node.inputs().empty()) return false;
    if (node.is<Reshape>()) return carry_reshape(node);
    if (const auto* transpose = node.op().as<Transpose>()) {
      const Placed x = placed_[node.input(0)];
      placed_[node.output()] = {x.stored, permuted(x.perm, transpose->perm),
                                x.anchored || leads_to_group_norm(node)};
      return true;
    }
    if (node.is<Gather>() && (node.inputs().size() != 2 || node.input(1).rank() != 1)) return false;

    // A fill and indices have axes of their own.
    const bool has_extra = node.is<Pad>() || node.is<Gather>();
    Values operands(node.inputs().begin(), node.inputs().end() - (has_extra ? 1 : 0));
    const Placed leader = leader_of(operands);
    const auto op = reordered(node.op(), leader.perm);
    if (!op) return false;
    for (Value& operand : operands) operand = stored_as(operand, leader.perm);
    if (has_extra) operands.push_back(plain(node.input(1)));
    placed_[node.output()] = {b_.make(*op, operands), leader.perm, leader.anchored};
    return true;
  }

  bool carry_reshape(const Node& node) {
    const Placed x = placed_[node.input(0)];
    const auto views = reshape_before_transpose(x.stored.shape(), x.perm, node.output().shape());
    if (!views || !(x.anchored || moves_only_unit_axes(x.stored.shape(), views->merging))) return false;
    const Value stored = b_.reshape(b_.transpose(x.stored, views->merging), views->shape);
    placed_[node.output()] = {stored, views->perm, x.anchored};
    return true;
  }

  Graph graph_;
  Builder b_;
  ValueMap<Placed> placed_;
};

}  // namespace

void carry_layouts(Rewriter& rewriter) {
  const std::vector<const Node*> nodes = rewriter.graph().sorted();
  const auto first = std::ranges::find_if(
      nodes, [](const Node* node) { return wants_channels_last(*node) || leads_to_group_norm(*node); });
  if (first == nodes.end() || !rewriter.admit("carry_layouts", **first)) return;
  rewriter.run({{"keep_axes_of_group_norm", Reshape::kind, Accuracy::Rounding, keep_axes_of_group_norm}});
  rewriter.graph() = LayoutCarrier(rewriter.graph()).take();
  rewriter.run();
}

}  // namespace ferrule
