#include "decode/rows.hpp"

#include <algorithm>

#include "ops/cached_attention.hpp"
#include "ops/packed_matmul.hpp"
#include "ops/top_k.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::decode {
namespace {

template <class T>
std::vector<T> with_first(T first, std::vector<T> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Ints shifted(Ints axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

/// With the axes from `middle` up to `last` moved in front of those from `first` on.
Value rotated(Builder& b, Value x, int64_t first, int64_t middle, int64_t last) {
  Ints perm = identity_permutation(x.rank());
  std::rotate(perm.begin() + first, perm.begin() + middle, perm.begin() + last);
  return b.transpose(x, perm);
}

class RowMapper {
 public:
  RowMapper(const Graph& source, int64_t rows, const std::function<bool(const Port&)>& is_by_row)
      : graph_(with_guards_of(source)), b_(graph_), rows_(rows), made_(source) {
    for (const Port& port : source.inputs()) {
      const Dims& shape = port.value.shape();
      made_[port.value] =
          graph_.add_input(port.name, {port.value.dtype(), is_by_row(port) ? with_rows(shape) : shape});
    }
    for (const Node* node : source.sorted()) {
      if (node->is<Parameter>()) continue;
      b_.set_node_name(node->name());
      const Values results = map(*node);
      for (const Value result : node->outputs()) made_[result] = results[result.index()];
    }
    for (const auto& [name, value] : source.outputs()) graph_.add_output(name, by_row(value));
  }

  Graph take() { return std::move(graph_); }

 private:
  Dims with_rows(const Dims& shape) const { return with_first<Dim>(rows_, shape); }
  bool has_rows(Value value) { return made_[value].rank() > value.rank(); }
  Value by_row(Value value) { return b_.broadcast(made_[value], with_rows(value.shape())); }

  Values operands_of(const Node& node, const std::function<Value(Value)>& read) {
    Values operands;
    for (const Value input : node.inputs()) operands.push_back(read(input));
    return operands;
  }

  Values map(const Node& node) {
    if (std::ranges::none_of(node.inputs(), [&](Value x) { return has_rows(x); }))
      return graph_.add(node.op(), operands_of(node, [&](Value x) { return made_[x]; }), node.name())
          .outputs();
    if (node.is<Concat>() && node.output().rank() == 2 && node.output().dim(0) == 1 &&
        node.attrs<Concat>().axis == 1) {
      // Without the axis of size 1, slices of one product are seen to join again.
      return in_one_batch(node, node.inputs().size());
    }
    if (const std::optional<Op> op = past_first_axis(node))
      return {b_.make(*op, operands_of(node, [&](Value x) { return by_row(x); }))};
    if (node.is<MatMul>()) return {b_.matmul(by_row(node.input(0)), made_[node.input(1)])};
    if (node.is<Gather>()) return {gather(node)};
    if (node.is<Attention>() || node.is<CachedAttention>()) return in_one_batch(node, node.inputs().size());
    if (node.is<PackedMatMul>() && !has_rows(node.input(1))) return in_one_batch(node, 1);
    if (const auto* pad = node.op().as<Pad>(); pad != nullptr && !has_rows(node.input(1))) {
      return {b_.make(Pad{with_first<Dim>(0, pad->before), with_first<Dim>(0, pad->after)},
                      {made_[node.input(0)], made_[node.input(1)]})};
    }
    return row_by_row(node);
  }

  /// The same operator for operands that all have the new axis.
  std::optional<Op> past_first_axis(const Node& node) const {
    const Op& op = node.op();
    if (node.is<Elementwise>() || node.is<Cast>() || node.is<Bitcast>() || node.is<TopK>()) return op;
    if (node.is<Reshape>()) return Reshape{with_rows(node.output().shape())};
    if (node.is<Broadcast>()) return Broadcast{with_rows(node.output().shape())};
    if (const auto* x = op.as<Transpose>()) return Transpose{with_first<int64_t>(0, shifted(x->perm))};
    if (const auto* x = op.as<Slice>())
      return Slice{with_first<Dim>(0, x->starts), with_rows(x->sizes), with_first<int64_t>(1, x->steps)};
    if (const auto* x = op.as<Concat>()) return Concat{x->axis + 1};
    if (const auto* x = op.as<Reduce>()) return Reduce{x->reduction, shifted(x->axes)};
    if (const auto* x = op.as<Scan>()) return Scan{x->axis + 1, x->total};
    if (const auto* x = op.as<Softmax>()) return Softmax{x->axis + 1, x->logarithm};
    if (const auto* x = op.as<Normalize>()) return Normalize{shifted(x->axes), x->epsilon, x->centered};
    if (const auto* x = op.as<ArgReduce>()) return ArgReduce{x->reduction, x->axis + 1, x->last};
    return std::nullopt;
  }

  Value gather(const Node& node) {
    const int64_t axis = node.attrs<Gather>().axis;
    const Value data = made_[node.input(0)];
    Values indices;
    for (const Value x : std::span(node.inputs()).subspan(1)) indices.push_back(by_row(x));
    if (!has_rows(node.input(0))) return rotated(b_, b_.gather(data, axis, indices), 0, axis, axis + 1);
    // The row is one more index, beside the others.
    const Value row = b_.cast(b_.iota(indices[0].shape(), 0), indices[0].dtype());
    const Value taken = b_.gather(rotated(b_, data, 0, 1, axis + 1), axis, with_first(row, indices));
    return rotated(b_, taken, 0, axis, axis + 1);
  }

  /// For an operator whose results, and first `count` operands, start with a batch axis.
  Values in_one_batch(const Node& node, size_t count) {
    Values operands = operands_of(node, [&](Value x) { return made_[x]; });
    for (size_t i = 0; i < count; ++i) {
      Dims shape = node.input(i).shape();
      shape[0] *= rows_;
      operands[i] = b_.reshape(by_row(node.input(i)), shape);
    }
    Values results = graph_.add(node.op(), operands, node.name()).outputs();
    for (Value& result : results) result = b_.reshape(result, with_rows(node.output(result.index()).shape()));
    return results;
  }

  Values row_by_row(const Node& node) {
    std::vector<Values> parts(node.types().size());
    for (int64_t row = 0; row < rows_; ++row) {
      const Values operands = operands_of(node, [&](Value x) {
        return has_rows(x) ? b_.reshape(b_.slice(made_[x], 0, row, 1), x.shape()) : made_[x];
      });
      for (const Value result : graph_.add(node.op(), operands, node.name()).outputs())
        parts[result.index()].push_back(b_.reshape(result, with_first<Dim>(1, result.shape())));
    }
    Values results;
    for (const Values& rows : parts) results.push_back(b_.concat(rows, 0));
    return results;
  }

  Graph graph_;
  Builder b_;
  int64_t rows_;
  /// A value that differs between rows has one more axis than it had.
  ValueMap<Value> made_;
};

}  // namespace

Graph over_rows(const Graph& graph, int64_t rows, const std::function<bool(const Port&)>& is_by_row) {
  return RowMapper(graph, rows, is_by_row).take();
}

}  // namespace ferrule::decode
