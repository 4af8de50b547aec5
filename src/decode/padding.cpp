#include "decode/padding.hpp"

#include <algorithm>
#include <cmath>

#include "ops/scatter.hpp"
#include "sym/polynomial.hpp"

namespace ferrule::decode {
namespace {

/// A list, laid along one axis of a tensor of this rank.
Value along(Builder& b, Value list, int64_t axis, int rank) {
  Dims shape(rank, 1);
  shape[axis] = list.dim(0);
  return b.reshape(list, shape);
}

Value identity_of(Builder& b, ReduceKind kind, DType dtype) {
  if (kind != ReduceKind::Max && kind != ReduceKind::Min)
    return b.scalar(dtype, kind == ReduceKind::Prod ? 1 : 0);
  if (kind == ReduceKind::Min) return b.scalar(dtype, HUGE_VAL);
  return b.scalar(dtype, dtype == DType::Bool ? 0 : -HUGE_VAL);
}

}  // namespace

bool Padder::affects(const Node& node) const {
  const auto is_padded = [&](Value x) {
    return std::ranges::any_of(x.shape(), [&](Dim size) { return varies(size); });
  };
  return std::ranges::any_of(node.inputs(), is_padded) ||
         std::ranges::count(node.op().symbols(), symbol_) > 0;
}

Value Padder::rebuild(const Node& node, Values operands) const {
  if (const auto* size = node.op().as<DimValue>()) return number(size->value);
  if (const auto* iota = node.op().as<Iota>()) return b_.make(Iota{padded(iota->size)});
  if (node.is<Broadcast>()) return b_.broadcast(operands[0], padded(node.output().shape()));
  if (node.is<Reshape>()) return reshape(node, operands[0]);
  if (node.is<Slice>()) return slice(node, operands[0]);
  if (node.is<Pad>()) return pad(node, operands[0], operands[1]);
  if (node.is<Concat>()) return concat(node, operands);
  if (node.is<Gather>()) return gather(node, std::move(operands));
  if (node.is<Reduce>()) return reduce(node, operands[0]);

  const auto mask = [&](int i, int64_t axis, double fill) {
    operands[i] = masked(operands[i], node.input(i).shape(), axis, b_.scalar(operands[i].dtype(), fill));
  };
  if (node.is<MatMul>()) {
    mask(0, node.output().rank() - 1, 0), mask(1, node.output().rank() - 2, 0);
  } else if (node.is<Scatter>()) {
    mask(1, 0, -1);
  } else if (!node.is<Elementwise>() && !node.is<Cast>() && !node.is<Bitcast>() && !node.is<Transpose>() &&
             !node.is<Scan>()) {
    fail("node {} ({}) works along the past tokens in a way that a cache of fixed size cannot serve",
         quote(node.name()), node.op().name());
  }
  return b_.make(node.op(), std::move(operands));
}

Dim Padder::padded(Dim size) const {
  if (!varies(size)) return size;
  const Dim most = substitute(size, symbol_, largest_);
  if (!known_le(size, substitute(size, symbol_, symbol_ + 1)))
    fail("node {} has the size {}, which does not grow with the past", quote(b_.node_name()),
         to_string(size));
  return most;
}

Dims Padder::padded(Dims shape) const {
  for (Dim& size : shape) size = padded(size);
  return shape;
}

Value Padder::number(Dim formula) const {
  if (!varies(formula)) return b_.dim_value(formula);
  if (formula == symbol_) return value_;
  if (const Atom* atom = as_atom(formula)) {
    const Value x = number(atom->a), y = number(atom->b);
    if (atom->kind == Atom::Kind::Division) return b_.div(b_.sub(x, b_.apply(Fn::Mod, x, y)), y);
    return b_.apply(atom->kind == Atom::Kind::Min ? Fn::Min : Fn::Max, x, y);
  }
  Value sum = b_.dim_value(0);
  for (const Term& term : terms_of(formula)) {
    Value product = b_.dim_value(term.coefficient);
    for (const Atom* factor : term.factors) product = b_.mul(product, number(to_dim(factor)));
    sum = b_.add(sum, product);
  }
  return sum;
}

Value Padder::masked(Value x, const Dims& shape, int64_t axis, Value fill) const {
  if (!varies(shape[axis])) return x;
  const Value is_real = b_.apply(Fn::Less, b_.make(Iota{x.dim(axis)}), number(shape[axis]));
  return b_.where(along(b_, is_real, axis, x.rank()), x, fill);
}

Value Padder::picked(Value x, int64_t axis, Value positions) const {
  const Value last = b_.dim_value(x.dim(axis) - 1);
  return b_.gather(x, axis, {b_.apply(Fn::Min, b_.apply(Fn::Max, positions, 0.0), last)});
}

Value Padder::placed(Value x, int64_t axis, Dim start, Dim size, Value around) const {
  if (x.dim(axis) == 0) return around;
  const Value at = b_.sub(b_.make(Iota{around.dim(axis)}), number(start));
  const Value is_inside =
      b_.apply(Fn::And, b_.apply(Fn::LessEqual, 0.0, at), b_.apply(Fn::Less, at, number(size)));
  return b_.where(along(b_, is_inside, axis, x.rank()), x.dim(axis) == 1 ? x : picked(x, axis, at), around);
}

Value Padder::reshape(const Node& node, Value x) const {
  const Dims &from = node.input(0).shape(), &to = node.output().shape(), shape = padded(to);
  // Each padded axis, after the number of elements that the axes before it span.
  const auto gaps_of = [&](const Dims& sizes) {
    Dims gaps;
    Dim before = 1;
    for (const Dim size : sizes) {
      if (varies(size)) gaps.insert(gaps.end(), {before, size});
      before *= size;
    }
    return gaps;
  };
  if (gaps_of(from) == gaps_of(to)) return b_.make(Reshape{shape}, {x});

  Value offset = b_.dim_value(0);
  for (int axis = 0; axis < std::ssize(to); ++axis)
    offset = b_.add(b_.mul(offset, number(to[axis])), b_.iota(shape, axis));
  Values coordinates(from.size());
  for (size_t axis = from.size(); axis-- > 0;) {
    coordinates[axis] = b_.apply(Fn::Mod, offset, number(from[axis]));
    offset = b_.div(offset, number(from[axis]));
  }
  return from.empty() ? b_.broadcast(x, shape) : b_.gather(x, 0, coordinates);
}

Value Padder::slice(const Node& node, Value x) const {
  const auto& [starts, sizes, steps] = node.attrs<Slice>();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = padded(sizes[axis]);
    if (starts[axis] == 0 && steps[axis] == 1 && size == x.dim(axis)) continue;
    if (varies(starts[axis]) || varies(sizes[axis]) || varies(node.input(0).dim(axis))) {
      x = picked(x, axis,
                 b_.add(b_.mul(b_.make(Iota{size}), b_.dim_value(steps[axis])), number(starts[axis])));
    } else {
      x = b_.slice(x, axis, starts[axis], size, steps[axis]);
    }
  }
  return x;
}

Value Padder::pad(const Node& node, Value x, Value fill) const {
  const auto& [before, after] = node.attrs<Pad>();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    Dims shape = x.shape();
    shape[axis] = padded(node.output().dim(axis));
    x = placed(x, axis, before[axis], node.input(0).dim(axis), b_.broadcast(fill, shape));
  }
  return x;
}

Value Padder::concat(const Node& node, const Values& parts) const {
  const int64_t axis = node.attrs<Concat>().axis;
  if (std::ranges::none_of(node.inputs(), [&](Value part) { return varies(part.dim(axis)); }))
    return b_.make(node.op(), parts);
  Value whole = b_.full({parts[0].dtype(), padded(node.output().shape())}, 0);
  Dim start = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    whole = placed(parts[i], axis, start, node.input(i).dim(axis), whole);
    start += node.input(i).dim(axis);
  }
  return whole;
}

Value Padder::gather(const Node& node, Values operands) const {
  for (size_t i = 1; i < operands.size(); ++i) {
    Value& indices = operands[i] = b_.cast(operands[i], DType::I64);
    if (const Dim size = node.input(0).shape()[node.attrs<Gather>().axis + i - 1]; varies(size))
      indices = b_.where(b_.apply(Fn::Less, indices, 0.0), b_.add(indices, number(size)), indices);
    // What lies in the padding must not be reported as out of range.
    for (int axis = 0; axis < indices.rank(); ++axis)
      indices = masked(indices, node.input(i).shape(), axis, b_.dim_value(0));
  }
  return b_.make(node.op(), std::move(operands));
}

Value Padder::reduce(const Node& node, Value x) const {
  const auto& [kind, axes] = node.attrs<Reduce>();
  Dim count = 1;
  for (const int64_t axis : axes) {
    x = masked(x, node.input(0).shape(), axis, identity_of(b_, kind, x.dtype()));
    count *= node.input(0).dim(axis);
  }
  if (kind != ReduceKind::Mean || !varies(count)) return b_.make(node.op(), {x});
  const Value sum = b_.reduce(ReduceKind::Sum, b_.cast(x, widened(x.dtype())), axes);
  return b_.cast(b_.div(sum, b_.cast(number(count), sum.dtype())), x.dtype());
}

}  // namespace ferrule::decode
