// Turns gathers at regular positions into views, and decides comparisons of positions.
#include <algorithm>

#include "passes/match.hpp"
#include "passes/passes.hpp"
#include "passes/positions.hpp"

namespace ferrule {
namespace {

/// `shape` with `count` axes from `axis` on replaced by `middle`.
Dims spliced(Dims shape, int64_t axis, int64_t count, const Dims& middle) {
  shape.insert(shape.erase(shape.begin() + axis, shape.begin() + axis + count), middle.begin(), middle.end());
  return shape;
}

/// The greatest value of a formula that is linear in `index`.
std::optional<Dim> highest_of(Dim formula, const Dims& index) {
  for (const Dim variable : index) {
    if (!variable.is_index() || !depends_on(formula, variable)) continue;
    const auto slope = linear_coefficient(formula, variable);
    if (!slope || !(known_le(0, *slope) || known_le(*slope, 0))) return std::nullopt;
    formula = substitute(formula, variable, known_le(0, *slope) ? variable.extent() - 1 : 0);
  }
  return formula;
}

/// A gather whose positions rise evenly, or repeat, is a slice and a broadcast.
std::optional<Value> gather_to_slice(Builder& b, const Node& node) {
  const Value data = node.input(0);
  const int64_t axis = node.attrs<Gather>().axis;
  const int64_t count = std::ssize(node.inputs()) - 1;
  const Dims indexed(data.shape().begin() + axis, data.shape().begin() + axis + count);
  Dims shape = node.input(1).shape();
  if (product(shape) == 0) return std::nullopt;
  const Dims index = index_over(shape);

  Dims position;
  Dims margins;
  for (int64_t i = 0; i < count; ++i) {
    auto at = element_at(node.input(i + 1), index);
    if (at && known_lt(*at, 0)) *at += indexed[i];
    const auto highest = at && known_le(0, *at) ? highest_of(*at, index) : std::nullopt;
    if (!at || !highest || known_le(indexed[i], *highest)) return std::nullopt;
    position.push_back(*at);
    margins.push_back(indexed[i] - 1 - *highest);
  }
  const Dim offset = offset_of(position, indexed);
  const Dim start = substitute(offset, [](Dim variable) { return variable.is_index() ? 0 : variable; });
  std::optional<Dim> step = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && depends_on(offset, index[i])) {
      step = linear_coefficient(offset, index[i]);
    } else {
      shape[i] = 1;
    }
  }
  if (!step || !step->is_constant() || offset != start + *step * offset_of(index_over(shape), shape)) {
    return std::nullopt;
  }

  // What the gather would have checked in each run is now checked at bind.
  for (int64_t i = 0; i < count; ++i) {
    b.graph().assume(margins[i],
                     format("node {} indexes an axis of size {}", quote(node.name()), to_string(indexed[i])));
  }
  const Value flat = b.reshape(data, spliced(data.shape(), axis, count, {product(indexed)}));
  const Value rows = b.slice(flat, axis, start, product(shape), step->value());
  return b.broadcast(b.reshape(rows, spliced(data.shape(), axis, count, shape)), node.output().shape());
}

/// gather(x, broadcast(i)) -> broadcast(gather(x, i)).
std::optional<Value> gather_before_broadcast(Builder& b, const Node& node) {
  if (node.inputs().size() != 2 || !node.input(1).producer<Broadcast>()) return std::nullopt;
  return b.broadcast(b.make(node.op(), {node.input(0), unbroadcast(node.input(1))}), node.output().shape());
}

/// Exported masks hold such truths as `position >= 0`.
std::optional<Value> decide_comparison(Builder& b, const Node& node) {
  const auto margin = margin_at(node, index_over(node.output().shape()));
  if (margin && known_le(0, *margin)) return b.full(node.output().type(), 1);
  if (margin && known_lt(*margin, 0)) return b.full(node.output().type(), 0);
  return std::nullopt;
}

std::optional<Value> decide_equality(Builder& b, const Node& node) {
  const Dims index = index_over(node.output().shape());
  const auto left = element_at(node.input(0), index);
  const auto right = left ? element_at(node.input(1), index) : std::nullopt;
  if (!left || !right || (*left != *right && !known_ne(*left, *right))) return std::nullopt;
  return b.full(node.output().type(), *left == *right ? 1 : 0);
}

}  // namespace

Rules indexing_rules() {
  using enum Accuracy;
  return {
      {"gather_to_slice", Gather::kind, Exact, gather_to_slice},
      {"gather_before_broadcast", Gather::kind, Exact, gather_before_broadcast},
      {"decide_equal", Fn::Equal, Exact, decide_equality},
      {"decide_less", Fn::Less, Exact, decide_comparison},
      {"decide_less_equal", Fn::LessEqual, Exact, decide_comparison},
  };
}

}  // namespace ferrule
