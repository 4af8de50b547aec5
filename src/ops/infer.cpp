#include "ops/infer.hpp"

#include <algorithm>
#include "base/byte_types.hpp"
#include "sym/undecided.hpp"

namespace ferrule {
namespace {

void check_sizes(const Dims& shape) {
  if (std::ranges::any_of(shape, [](Dim size) { return known_lt(size, 0); })) {
    fail("the shape {} has a negative size", to_string(shape));
  }
}

void check_length(std::string_view what, size_t length, size_t axes) {
  if (length != axes) fail("{} has {} entries but there are {} axes", what, length, axes);
}

void check_positive(std::string_view what, const Ints& values) {
  if (std::ranges::any_of(values, [](int64_t value) { return value < 1; })) {
    fail("{} must be positive, not {}", what, to_string(values));
  }
}

void check_pads(const Dims& before, const Dims& after) {
  const auto negative = [](Dim amount) { return known_lt(amount, 0); };
  if (std::ranges::any_of(before, negative) || std::ranges::any_of(after, negative)) {
    fail("pads must not be negative, but are {} and {}", to_string(before), to_string(after));
  }
}

void check_same_dtype(const Type& a, const Type& b) {
  if (a.dtype != b.dtype) fail("operands {} and {} differ in element type", to_string(a), to_string(b));
}

void check_arithmetic(const Type& x) {
  if (is_storage_type(x.dtype)) fail("there is no arithmetic in {}; cast or dequantise it", name_of(x.dtype));
}

void check_number(const Type& x) {
  check_arithmetic(x);
  if (x.dtype == DType::Bool) fail("the operand must hold numbers, but is {}", to_string(x));
}

void check_float(const Type& x) {
  check_arithmetic(x);
  if (!is_float(x.dtype)) fail("the operand must hold floats, but is {}", to_string(x));
}

void check_reducible(ReduceKind kind, const Type& x) {
  check_arithmetic(x);
  if (kind != ReduceKind::Max && kind != ReduceKind::Min) check_number(x);
}

void check_ascending_axes(const Ints& axes, int rank) {
  for (int64_t axis : axes) check_axis(axis, rank);
  if (std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end()) {
    fail("axes {} must ascend without repeats", to_string(axes));
  }
}

void check_window(const Window& window, const Type& x) {
  if (x.rank() < 2) fail("the input needs a batch axis and a channel axis, but is {}", to_string(x));
  const size_t spatial = x.shape.size() - 2;
  check_length("strides", window.strides.size(), spatial);
  check_length("dilations", window.dilations.size(), spatial);
  check_length("pad_before", window.pad_before.size(), spatial);
  check_length("pad_after", window.pad_after.size(), spatial);
  check_positive("strides", window.strides);
  check_positive("dilations", window.dilations);
}

Dims spatial_sizes(const Type& type) { return {type.shape.begin() + 1, type.shape.end() - 1}; }

/// The type of `x` once a window of `size` has slid over it.
Type slid(const Window& window, Type x, const Dims& size) {
  check_pads(window.pad_before, window.pad_after);
  const Dims input = spatial_sizes(x);
  for (int axis = 0; axis < window.rank(); ++axis) {
    x.shape[axis + 1] = window.positions(axis, input[axis], size[axis]);
    if (known_lt(x.shape[axis + 1], 0)) {
      fail("a window of {} does not fit in an input of {}", to_string(size), to_string(input));
    }
  }
  return x;
}

/// The type of a sum of products.
DType contracted(const Type& a, const Type& b) {
  if (is_byte_integer(a.dtype) && is_byte_integer(b.dtype)) return DType::I32;
  check_same_dtype(a, b);
  if (a.dtype == DType::F8E4M3FN) return DType::F32;
  check_number(a);
  return a.dtype;
}

void check_convolution(const Window& window, int64_t groups, const Type& x, const Type& w) {
  if (x.rank() != w.rank()) fail("input has rank {} but the weights have rank {}", x.rank(), w.rank());
  check_window(window, x);
  if (groups < 1) fail("group must be positive, not {}", groups);
  if (known_ne(mod(w.shape[0], groups), 0)) {
    fail("the weights' {} filters do not divide into {} groups", to_string(w.shape[0]), groups);
  }
  if (std::ranges::any_of(spatial_sizes(w), [](Dim size) { return size == 0; })) {
    fail("the weights' window {} is empty", to_string(spatial_sizes(w)));
  }
}

}  // namespace

void check_operand_count(std::string_view name, size_t given, size_t least, size_t most) {
  if (given >= least && given <= most) return;
  const size_t limit = given < least ? least : most;
  const std::string_view bound = given < least ? "at least " : "at most ";
  fail("{} takes {}{} operand{} but was given {}", name, least == most ? "" : bound, limit,
       limit == 1 ? "" : "s", given);
}

void check_axis(int64_t axis, int rank) {
  if (axis < 0 || axis >= rank) fail("axis {} is out of range for a tensor of rank {}", axis, rank);
}

Type infer(const Constant& op, const Types& /*inputs*/) {
  return {op.value.dtype(), to_dims(op.value.shape())};
}

Type infer(const Iota& op, const Types& /*inputs*/) {
  check_sizes({op.size});
  return {DType::I64, {op.size}};
}

Type infer(const DimValue& /*op*/, const Types& /*inputs*/) { return {DType::I64, {}}; }

Type infer(const Elementwise& op, const Types& inputs) {
  check_operand_count(name_of(op.fn), inputs.size(), arity(op.fn), arity(op.fn));
  const Type& last = inputs.back();
  for (size_t i = 0; i + 1 < inputs.size(); ++i) {
    if (op.fn != Fn::Where || i != 0) {
      check_same_dtype(inputs[i], last);
    } else if (inputs[i].dtype != DType::Bool) {
      fail("the condition must be bool, but is {}", to_string(inputs[i]));
    }
    if (inputs[i].shape != last.shape) {
      fail("operands {} and {} differ in shape", to_string(inputs[i]), to_string(last));
    }
  }
  if (!accepts(op.fn, last.dtype)) fail("{} is not defined for {}", name_of(op.fn), name_of(last.dtype));
  return {result_type(op.fn, last.dtype), last.shape};
}

Type infer(const Cast& op, const Types& inputs) { return {op.to, inputs[0].shape}; }

Type infer(const Bitcast& op, const Types& inputs) {
  const DType from = inputs[0].dtype;
  if (byte_size(from) != byte_size(op.to) || from == DType::Bool || op.to == DType::Bool)
    fail("cannot read the bits of {} as {}", name_of(from), name_of(op.to));
  return {op.to, inputs[0].shape};
}

Type infer(const Reshape& op, const Types& inputs) {
  const Type& x = inputs[0];
  check_sizes(op.shape);
  if (known_ne(x.size(), product(op.shape))) {
    fail("cannot reshape {} ({} elements) to {} ({} elements)", to_string(x.shape), to_string(x.size()),
         to_string(op.shape), to_string(product(op.shape)));
  }
  return {x.dtype, op.shape};
}

Type infer(const Transpose& op, const Types& inputs) {
  const Type& x = inputs[0];
  Type result{x.dtype, {}};
  check_length("the permutation", op.perm.size(), x.rank());
  for (int64_t axis : op.perm) {
    check_axis(axis, x.rank());
    if (std::ranges::count(op.perm, axis) > 1) fail("{} is not a permutation", to_string(op.perm));
    result.shape.push_back(x.shape[axis]);
  }
  return result;
}

Type infer(const Broadcast& op, const Types& inputs) {
  const Type& x = inputs[0];
  check_sizes(op.shape);
  if (!std::ranges::equal(x.shape, op.shape, [](Dim from, Dim to) { return from == 1 || from == to; })) {
    fail("cannot broadcast {} to {}", to_string(x.shape), to_string(op.shape));
  }
  return {x.dtype, op.shape};
}

Type infer(const Slice& op, const Types& inputs) {
  const Type& x = inputs[0];
  check_length("starts", op.starts.size(), x.rank());
  check_length("sizes", op.sizes.size(), x.rank());
  check_length("steps", op.steps.size(), x.rank());
  check_sizes(op.sizes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (op.steps[axis] == 0) fail("a slice's step must not be 0");
    if (!known_lt(0, op.sizes[axis])) continue;
    for (Dim end : {op.starts[axis], op.starts[axis] + (op.sizes[axis] - 1) * op.steps[axis]}) {
      if (known_lt(end, 0) || known_le(x.shape[axis], end)) {
        fail("the slice reads position {} of axis {} of {}", to_string(end), axis, to_string(x.shape));
      }
    }
  }
  return {x.dtype, op.sizes};
}

Type infer(const Pad& op, const Types& inputs) {
  Type x = inputs[0];
  check_same_dtype(x, inputs[1]);
  if (inputs[1].rank() != 0) fail("the fill value must have rank 0, but is {}", to_string(inputs[1]));
  check_length("before", op.before.size(), x.rank());
  check_length("after", op.after.size(), x.rank());
  check_pads(op.before, op.after);
  for (int axis = 0; axis < x.rank(); ++axis) x.shape[axis] += op.before[axis] + op.after[axis];
  return x;
}

Type infer(const Concat& op, const Types& inputs) {
  Type result = inputs[0];
  check_axis(op.axis, result.rank());
  for (const Type& part : std::span(inputs).subspan(1)) {
    check_same_dtype(inputs[0], part);
    Dims others = part.shape;
    if (part.rank() == result.rank()) others[op.axis] = result.shape[op.axis];
    if (others != result.shape) {
      fail("cannot join {} and {} along axis {}", to_string(inputs[0].shape), to_string(part.shape), op.axis);
    }
    result.shape[op.axis] += part.shape[op.axis];
  }
  return result;
}

Type infer(const Gather& op, const Types& inputs) {
  const Type& data = inputs[0];
  const auto indices = std::span(inputs).subspan(1);
  check_axis(op.axis, data.rank());
  if (op.axis + std::ssize(indices) > data.rank()) {
    fail("{} indices from axis {} on are too many for {}", indices.size(), op.axis, to_string(data.shape));
  }
  for (const Type& index : indices) {
    if (!is_integer(index.dtype)) fail("indices must be integers, but are {}", to_string(index));
    if (index.shape != indices[0].shape) {
      fail("indices {} and {} differ in shape", to_string(indices[0]), to_string(index));
    }
  }
  Dims shape(data.shape.begin(), data.shape.begin() + op.axis);
  shape.insert(shape.end(), indices[0].shape.begin(), indices[0].shape.end());
  shape.insert(shape.end(), data.shape.begin() + op.axis + std::ssize(indices), data.shape.end());
  return {data.dtype, shape};
}

Type infer(const Reduce& op, const Types& inputs) {
  Type x = inputs[0];
  check_reducible(op.reduction, x);
  check_ascending_axes(op.axes, x.rank());
  for (int64_t axis : op.axes) x.shape[axis] = 1;
  return x;
}

Type infer(const Scan& op, const Types& inputs) {
  (op.total == ScanKind::LogSumExp ? check_float : check_number)(inputs[0]);
  check_axis(op.axis, inputs[0].rank());
  return inputs[0];
}

Type infer(const WindowReduce& op, const Types& inputs) {
  check_reducible(op.reduction, inputs[0]);
  check_window(op.window, inputs[0]);
  check_length("the window's size", op.size.size(), op.window.rank());
  check_positive("the window's size", op.size);
  return slid(op.window, inputs[0], to_dims(op.size));
}

Type infer(const MatMul& /*op*/, const Types& inputs) {
  const Type &a = inputs[0], &b = inputs[1];
  const DType dtype = contracted(a, b);
  if (a.rank() < 2 || a.rank() != b.rank() || a.shape.back() != b.shape[b.rank() - 2] ||
      !std::equal(a.shape.begin(), a.shape.end() - 2, b.shape.begin())) {
    fail("cannot multiply matrices of {} and {}", to_string(a.shape), to_string(b.shape));
  }
  Type result = {dtype, a.shape};
  result.shape.back() = b.shape.back();
  return result;
}

Type infer(const Conv& op, const Types& inputs) {
  const Type &x = inputs[0], &w = inputs[1];
  const DType dtype = contracted(x, w);
  check_convolution(op.window, op.groups, x, w);
  if (x.shape.back() != w.shape.back() * op.groups) {
    fail("input has {} channels but the weights expect {} x group {}", to_string(x.shape.back()),
         to_string(w.shape.back()), op.groups);
  }
  Type result = {dtype, slid(op.window, x, spatial_sizes(w)).shape};
  result.shape.back() = w.shape[0];
  return result;
}

Type infer(const Softmax& op, const Types& inputs) {
  check_float(inputs[0]);
  check_axis(op.axis, inputs[0].rank());
  return inputs[0];
}

Type infer(const Normalize& op, const Types& inputs) {
  check_float(inputs[0]);
  check_ascending_axes(op.axes, inputs[0].rank());
  return inputs[0];
}

Type infer(const ArgReduce& op, const Types& inputs) {
  if (op.reduction != ReduceKind::Max && op.reduction != ReduceKind::Min) {
    fail("only max and min have a position, not {}", name_of(op.reduction));
  }
  check_arithmetic(inputs[0]);
  Dims shape = inputs[0].shape;
  check_axis(op.axis, inputs[0].rank());
  if (shape[op.axis] == 0) fail("axis {} of {} is empty, so it has no extreme", op.axis, to_string(shape));
  shape[op.axis] = 1;
  return {DType::I64, shape};
}

Type infer(const ConvTranspose& op, const Types& inputs) {
  const Type &x = inputs[0], &w = inputs[1];
  const Window& window = op.window;
  check_same_dtype(x, w);
  check_number(x);
  check_convolution(window, op.groups, x, w);
  if (x.shape.back() != w.shape[0]) {
    fail("input has {} channels but the weights expect {}", to_string(x.shape.back()), to_string(w.shape[0]));
  }
  Type result = x;
  for (int i = 0; i < window.rank(); ++i) {
    const Dim whole =
        (x.shape[i + 1] - 1) * window.strides[i] + (w.shape[i + 1] - 1) * window.dilations[i] + 1;
    result.shape[i + 1] = whole - window.pad_before[i] - window.pad_after[i];
    if (known_lt(result.shape[i + 1], 0)) fail("the pads exceed the result's size of {}", to_string(whole));
  }
  result.shape.back() = w.shape.back() * op.groups;
  return result;
}

Type infer(const Attention& /*op*/, const Types& inputs) {
  check_float(inputs[0]);
  check_same_dtype(inputs[0], inputs[1]);
  check_same_dtype(inputs[0], inputs[2]);
  const Dims &q = inputs[0].shape, &k = inputs[1].shape, &v = inputs[2].shape;
  if (q.size() != 4 || k.size() != 4 || v.size() != 4 || k != Dims{q[0], v[1], v[2], q[3]} || v[0] != q[0]) {
    fail("queries {}, keys {} and values {} do not fit together as [batch, heads, length, size]",
         to_string(q), to_string(k), to_string(v));
  }
  if (q[1] != k[1] && (k[1] == 0 || !known_multiple(q[1], k[1]))) {
    const int64_t heads = fixed_size(q[1], "the number of query heads");
    fail("{} query heads cannot share {} key heads", heads, fixed_size(k[1], "the number of key heads"));
  }
  const Type scores{inputs[0].dtype, {q[0], q[1], q[2], k[2]}};
  if (inputs.size() == 4 && inputs[3] != scores && inputs[3] != Type{DType::F32, scores.shape}) {
    fail("the bias is {} but the scores are {}", to_string(inputs[3]), to_string(scores));
  }
  return {inputs[0].dtype, {q[0], q[2], q[1], v[3]}};
}

}  // namespace ferrule
