#include "ops/builder.hpp"

#include <algorithm>
#include <numeric>

#include "ops/infer.hpp"
#include "ops/limits.hpp"

namespace ferrule {
namespace {

/// Of two sizes that are assumed equal, the one that tells later proofs more.
Dim plainer(Dim a, Dim b) {
  const auto plainness = [](Dim size) { return size.is_constant() ? 2 : int{size.is_symbol()}; };
  return plainness(b) > plainness(a) ? b : a;
}

Dims with_rank(Dims shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

Dims leading(const Dims& shape, int dropped) { return {shape.begin(), shape.end() - dropped}; }

Dims extended(Dims shape, const Dims& tail) {
  shape.insert(shape.end(), tail.begin(), tail.end());
  return shape;
}

/// `reason` is called only when it is needed, which is seldom.
void assume(const Builder& b, Dim margin, const std::function<std::string()>& reason) {
  if (known_le(0, margin)) return;
  const bool is_refused = known_lt(margin, 0);  // Then whoever catches the error names the node.
  b.graph().assume(margin, is_refused || b.node_name().empty()
                               ? reason()
                               : format("node {}: {}", quote(b.node_name()), reason()));
}

void assume_zero(const Builder& b, Dim difference, const std::function<std::string()>& reason) {
  assume(b, difference, reason);
  assume(b, -difference, reason);
}

/// Whether `size` is to be repeated to `other`. An open one is assumed to be 1 if it cannot equal `other`, or
/// if it is at most 1, as the last of an axis that may be empty is.
bool repeats(const Builder& b, Dim size, Dim other, const std::function<std::string()>& reason) {
  if (size.is_constant()) return size == 1;
  if (size == other) return false;
  const bool is_the_only_way = known_ne(size, other) && !known_ne(size, 1);
  if (!is_the_only_way && (!known_le(size, 1) || known_le(other, 1))) return false;
  assume_zero(b, size - 1, reason);
  return true;
}

/// A reshape whose sizes are already assumed to agree.
Value resized(Builder& b, Value x, const Dims& shape) {
  return x.shape() == shape ? x : b.make(Reshape{shape}, {x});
}

Values broadcast_together(Builder& b, Values values) {
  Dims shape;
  for (Value value : values) shape = b.common_shape(shape, value.shape());
  for (Value& value : values) value = b.broadcast(value, shape);
  return values;
}

}  // namespace

Value Builder::make(const Op& op, Values inputs) {
  const Node& node = graph_.add(op, std::move(inputs), name_);
  FERRULE_ASSERT(node.types().size() == 1);
  if (node.is<Conv>() || node.is<ConvTranspose>() || node.is<WindowReduce>()) {
    for (Dim size : node.output().shape()) {
      assume(*this, size, [] { return "the window must fit in the input"; });
    }
  }
  return node.output();
}

void Builder::assume_equal(Dim a, Dim b) {
  assume_zero(*this, a - b,
              [&] { return format("sizes {} and {} must be equal", to_string(a), to_string(b)); });
}

Value Builder::constant(Blob value) { return make(Constant{std::move(value)}); }
Value Builder::constant(const Tensor& value) { return constant(Blob(value)); }
Value Builder::scalar(DType dtype, double value) { return constant(Tensor::from_reals(dtype, {}, {value})); }
Value Builder::integer(DType dtype, int64_t value) {
  return constant(Tensor::from_integers(dtype, {}, {value}));
}
Value Builder::full(const Type& type, double value) {
  return broadcast(scalar(type.dtype, value), type.shape);
}

Value Builder::iota(const Dims& shape, int64_t axis) {
  check_axis(axis, static_cast<int>(shape.size()));
  Dims line(shape.size(), 1);
  line[axis] = shape[axis];
  return broadcast(reshape(make(Iota{shape[axis]}), line), shape);
}

Value Builder::dim_value(Dim value) {
  return value.is_constant() ? integer(DType::I64, value.value()) : make(DimValue{value});
}

Value Builder::apply(Fn fn, Values operands) {
  return make(Elementwise{fn}, broadcast_together(*this, std::move(operands)));
}

Value Builder::cast(Value x, DType to) { return x.dtype() == to ? x : make(Cast{to}, {x}); }

Value Builder::reshape(Value x, const Dims& shape) {
  const Value result = resized(*this, x, shape);
  assume_zero(*this, x.type().size() - product(shape), [&] {
    return format("{} and {} must have as many elements", to_string(x.shape()), to_string(shape));
  });
  return result;
}

Value Builder::transpose(Value x, const Ints& perm) {
  return perm == identity_permutation(x.rank()) ? x : make(Transpose{perm}, {x});
}

Value Builder::broadcast(Value x, const Dims& shape) {
  const auto reason = [&] {
    return format("cannot broadcast {} to {}", to_string(x.shape()), to_string(shape));
  };
  if (x.shape().size() > shape.size()) fail("{}", reason());
  Dims from = with_rank(x.shape(), shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (repeats(*this, from[axis], shape[axis], reason)) {
      from[axis] = 1;
      continue;
    }
    assume_zero(*this, from[axis] - shape[axis], reason);
    from[axis] = shape[axis];
  }
  const Value aligned = resized(*this, x, from);
  return from == shape ? aligned : make(Broadcast{shape}, {aligned});
}

Dims Builder::common_shape(const Dims& a, const Dims& b) {
  const size_t rank = std::max(a.size(), b.size());
  Dims shape = with_rank(a, rank);
  const Dims other = with_rank(b, rank);
  const auto reason = [&] {
    return format("cannot broadcast {} and {} together", to_string(a), to_string(b));
  };
  for (size_t axis = 0; axis < rank; ++axis) {
    if (repeats(*this, shape[axis], other[axis], reason)) shape[axis] = other[axis];
    if (repeats(*this, other[axis], shape[axis], reason)) continue;
    assume_zero(*this, shape[axis] - other[axis], reason);
    shape[axis] = plainer(shape[axis], other[axis]);
  }
  return shape;
}

Value Builder::slice(Value x, int64_t axis, Dim start, Dim size, int64_t step) {
  check_axis(axis, x.rank());
  if (start == 0 && size == x.dim(axis) && (step == 1 || size == 1)) return x;
  Slice op{Dims(x.rank()), x.shape(), Ints(x.rank(), 1)};
  op.starts[axis] = start;
  op.sizes[axis] = size;
  op.steps[axis] = step;
  const Value result = make(op, {x});

  const auto reason = [&] {
    return format("the slice must lie within axis {} of {}", axis, to_string(x.shape()));
  };
  const Dim last = start + (size - 1) * step;
  assume(*this, size, reason);
  for (Dim margin : {step > 0 ? start : last, x.dim(axis) - 1 - (step > 0 ? last : start)}) {
    // An empty slice may lie anywhere.
    if (!known_le(0, margin)) assume(*this, known_lt(0, size) ? margin : max(margin, -size), reason);
  }
  return result;
}

Value Builder::pad(Value x, const Dims& before, const Dims& after, Value fill) {
  const Dims shape = x.shape(), none(shape.size());
  Pad op{before, after};
  for (Dims* amounts : {&op.before, &op.after}) {
    for (Dim& amount : *amounts) amount = max(amount, 0);
  }
  if (op.before != none || op.after != none) x = make(op, {x, fill});
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = slice(x, axis, max(-before[axis], 0), shape[axis] + before[axis] + after[axis]);
  }
  return x;
}

Value Builder::concat(Values parts, int64_t axis) {
  check_operand_count(Concat::kind.name, parts.size(), 1, parts.size());
  check_axis(axis, parts[0].rank());
  if (parts.size() == 1) return parts[0];
  Dims shape = parts[0].shape();
  for (Value part : parts) {
    const auto reason = [&] {
      return format("cannot join {} and {} along axis {}", to_string(parts[0].shape()),
                    to_string(part.shape()), axis);
    };
    if (part.rank() != parts[0].rank()) fail("{}", reason());
    for (int other = 0; other < part.rank(); ++other) {
      if (other == axis) continue;
      assume_zero(*this, shape[other] - part.dim(other), reason);
      shape[other] = plainer(shape[other], part.dim(other));
    }
  }
  for (Value& part : parts) {
    shape[axis] = part.dim(axis);
    part = resized(*this, part, shape);
  }
  if (parts.size() <= widest_concat) return make(Concat{axis}, std::move(parts));
  Values runs;
  for (size_t first = 0; first < parts.size(); first += widest_concat) {
    const size_t last = std::min(first + widest_concat, parts.size());
    runs.push_back(concat({parts.data() + first, parts.data() + last}, axis));
  }
  return concat(std::move(runs), axis);
}

Value Builder::gather(Value data, int64_t axis, Values indices) {
  Values inputs = broadcast_together(*this, std::move(indices));
  inputs.insert(inputs.begin(), data);
  return make(Gather{axis}, std::move(inputs));
}

Value Builder::reduce(ReduceKind kind, Value x, Ints axes) {
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes.empty() ? x : make(Reduce{kind, std::move(axes)}, {x});
}

Value Builder::matmul(Value a, Value b) {
  const auto reason = [&] {
    return format("cannot multiply matrices of {} and {}", to_string(a.shape()), to_string(b.shape()));
  };
  if (a.rank() == 0 || b.rank() == 0) fail("{}", reason());
  const Dim right_depth = b.dim(b.rank() == 1 ? 0 : -2), columns = b.rank() == 1 ? Dim(1) : b.dim(-1);
  assume_zero(*this, a.dim(-1) - right_depth, reason);
  const Dim depth = plainer(a.dim(-1), right_depth);

  const auto multiply = [&](Value left, Value right) {
    return cast(make(MatMul{}, {left, right}), a.dtype());
  };
  if (b.rank() <= 2) {
    const Dims rows = leading(a.shape(), 1);
    const Value left = resized(*this, a, {product(rows), depth}), right = resized(*this, b, {depth, columns});
    return reshape(multiply(left, right), b.rank() == 1 ? rows : extended(rows, {columns}));
  }
  const Dims left = a.rank() == 1 ? Dims{1, depth} : a.shape();
  const Dims batch = common_shape(leading(left, 2), leading(b.shape(), 2));
  const auto batched = [&](Value x, const Dims& shape, const Dims& matrix) {
    return broadcast(resized(*this, x, extended(leading(shape, 2), matrix)), extended(batch, matrix));
  };
  const Value result =
      multiply(batched(a, left, {left.end()[-2], depth}), batched(b, b.shape(), {depth, columns}));
  return a.rank() == 1 ? reshape(result, extended(batch, {columns})) : result;
}

Value Builder::to_channels_last(Value x) {
  Ints perm = identity_permutation(x.rank());
  if (x.rank() > 2) std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
  const Node* inner = x.producer<Transpose>();
  return inner ? transpose(inner->input(0), permuted(inner->attrs<Transpose>().perm, perm))
               : transpose(x, perm);
}

Value Builder::to_channels_first(Value x) {
  Ints perm = identity_permutation(x.rank());
  if (x.rank() > 2) std::rotate(perm.begin() + 1, perm.end() - 1, perm.end());
  return transpose(x, perm);
}

Ints identity_permutation(int rank) {
  Ints perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  return perm;
}

Ints inverse_permutation(const Ints& perm) {
  Ints inverse(perm.size());
  for (int64_t i = 0; i < std::ssize(perm); ++i) inverse[perm[i]] = i;
  return inverse;
}

}  // namespace ferrule
