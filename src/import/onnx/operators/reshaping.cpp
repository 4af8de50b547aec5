// Operators that regroup, reorder or repeat whole axes.
#include <algorithm>

#include "import/onnx/operators/common.hpp"
#include "sym/undecided.hpp"

namespace ferrule::onnx {
namespace {

/// The size that gives `others` as many elements as `shape` has.
Dim inferred_size(Dims shape, const Dims& others) {
  // Equal sizes cancel first, since a formula does not always divide its own multiple.
  Dim divisor = 1;
  for (Dim size : others) {
    const auto same = std::ranges::find(shape, size);
    if (same == shape.end()) {
      divisor *= size;
    } else {
      *same = 1;
    }
  }
  return floor_div(product(shape), divisor);
}

/// A target that was read as the model runs may hold a 0 or a -1 anywhere, so the device works those out. The
/// sizes that are sure to be plain stay as they are.
Dims resolved_target(Builder& b, const Call& call, Dims shape) {
  const Value x = call.input(0);
  const Dim count = std::ssize(shape);
  Value target = b.reshape(b.cast(call.input(1), DType::I64), {count});
  Dims copied = x.shape();
  copied.resize(shape.size());
  if (!call.flag("allowzero"))
    target = b.where(b.apply(Fn::Equal, target, 0.0), list_value(b, copied, {count}), target);
  const Value others = b.reduce(ReduceKind::Prod, b.apply(Fn::Abs, target), {0});
  target = b.where(b.apply(Fn::Equal, target, -1.0), b.div(b.dim_value(x.type().size()), others), target);
  const Dims sizes = call.known.read_sizes(b, target);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!known_lt(0, shape[axis])) shape[axis] = sizes[axis];
  }
  return shape;
}

Results reshape(Builder& b, const Call& call) {
  const Value x = call.input(0);
  Dims shape = call.has("shape") ? call.list("shape", 1) : call.known_dims(1);
  if (std::ranges::any_of(shape, [&](Dim size) { return call.known.symbols().is_signed(size); }))
    return b.reshape(x, resolved_target(b, call, shape));
  for (size_t axis = 0; axis < shape.size() && !call.flag("allowzero"); ++axis) {
    if (shape[axis] != 0) continue;
    if (axis >= x.shape().size()) fail("size 0 copies axis {}, which {} lacks", axis, to_string(x.type()));
    shape[axis] = x.shape()[axis];
  }
  if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    *open = 1;
    if (std::ranges::count(shape, Dim(-1)) > 0) fail("the shape may hold -1 only once");
    *open = inferred_size(x.shape(), shape);
  }
  expect_sizes(b, "the shape", shape);
  return b.reshape(x, shape);
}

Results flatten(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.integer("axis", 1) == x.rank() ? x.rank() : call.axis(x.rank(), 1);
  return b.reshape(x, {product(sizes_of(x, 0, axis)), product(sizes_of(x, axis, x.rank()))});
}

Results squeeze(Builder& b, const Call& call) {
  const Value x = call.input(0);
  Ints axes = checked_axes(call.integer_list("axes", 1), x.rank());
  if (!call.has("axes") && !call.has_input(1)) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis) == 1) axes.push_back(axis);
      if (x.dim(axis).is_constant()) continue;
      if (known_le(x.dim(axis), 1)) fixed_size(x.dim(axis), "a size that may be squeezed");
      b.graph().assume(x.dim(axis) - 2,
                       format("node {} (Squeeze) names no axes, so it would drop {} if that were 1",
                              quote(b.node_name()), to_string(x.dim(axis))));
    }
  }
  for (int64_t axis : axes) {
    if (known_ne(x.dim(axis), 1)) fail("axis {} of {} does not have size 1", axis, to_string(x.type()));
  }
  return remove_axes(b, x, axes);
}

Results unsqueeze(Builder& b, const Call& call) {
  const Value x = call.input(0);
  Ints axes = call.integer_list("axes", 1);
  check_rank(axes.size());
  axes = checked_axes(axes, x.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(axes);
  Dims shape = x.shape();
  for (int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return b.reshape(x, shape);
}

Results transpose(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const Ints forward = identity_permutation(x.rank());
  const Ints perm = call.integers("perm", {forward.rbegin(), forward.rend()});
  expect_count("perm", perm.size(), x.rank());
  return b.transpose(x, checked_axes(perm, x.rank()));
}

Results expand(Builder& b, const Call& call) {
  const Value x = call.input(0);
  Dims shape = call.known_dims(1);
  expect_sizes(b, "the shape", shape);
  for (int64_t back = 1; back <= std::ssize(shape); ++back) {
    Dim& size = shape.end()[-back];
    if (!call.known.symbols().is_signed(size)) continue;
    // A size that was read may well be a 1 that leaves the axis as it is.
    const Dim own = back <= x.rank() ? x.dim(-back) : 1;
    if (own != 1) b.assume_equal((size - 1) * (size - own), 0);
    size = own == 1 ? max(size, 0) : own;
  }
  return b.broadcast(x, b.common_shape(x.shape(), shape));
}

Results tile(Builder& b, const Call& call) {
  Value x = call.input(0);
  const Dims repeats = call.known_sizes(1);
  expect_count("repeats", repeats.size(), x.rank());
  expect_sizes(b, "repeats", repeats);
  for (int64_t axis = 0; axis < x.rank(); ++axis) x = repeat_axis(b, x, axis, repeats[axis], 1);
  return x;
}

Results depth_to_space(Builder& b, const Call& call) {
  const Value x = call.input(0, 4, 4);
  const Dim block = expect_positive("blocksize", call.integer("blocksize"));
  const Dim n = x.dim(0), c = exact_quotient(b, "the channels", x.dim(1), block * block);
  const Dim h = x.dim(2), w = x.dim(3);
  const Value blocks = call.choice("mode", {"DCR", "CRD"}) == "DCR"
                           ? b.transpose(b.reshape(x, {n, block, block, c, h, w}), {0, 3, 4, 1, 5, 2})
                           : b.transpose(b.reshape(x, {n, c, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return b.reshape(blocks, {n, c, h * block, w * block});
}

Results space_to_depth(Builder& b, const Call& call) {
  const Value x = call.input(0, 4, 4);
  const Dim block = expect_positive("blocksize", call.integer("blocksize"));
  const Dim n = x.dim(0), c = x.dim(1);
  const Dim h = exact_quotient(b, "the height", x.dim(2), block);
  const Dim w = exact_quotient(b, "the width", x.dim(3), block);
  const Ints perm =
      call.choice("mode", {"DCR", "CRD"}) == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
  return b.reshape(b.transpose(b.reshape(x, {n, c, h, block, w, block}), perm), {n, c * block * block, h, w});
}

}  // namespace

Importers reshaping_importers() {
  return {
      {"DepthToSpace", depth_to_space}, {"Expand", expand},   {"Flatten", flatten}, {"Reshape", reshape},
      {"SpaceToDepth", space_to_depth}, {"Squeeze", squeeze}, {"Tile", tile},       {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace ferrule::onnx
