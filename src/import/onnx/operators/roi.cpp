// Pooling over regions of interest. Each operator says where its bins' samples lie, in the boxes' own
// precision, since a rounding there decides which pixels count.
#include "import/onnx/operators/common.hpp"
#include "ops/roi_pool.hpp"
#include "ops/scatter.hpp"

namespace ferrule::onnx {
namespace {

/// The columns of the second input, each [regions, 1, 1].
Values box_columns(Builder& b, const Call& call, int64_t count) {
  const Value boxes = widen(b, call.input(1, 2, 2));
  return components(b, b.reshape(boxes, {boxes.dim(0), 1, 1, count}));
}

/// [1, bins, 1].
Value bin_numbers(Builder& b, int64_t bins, DType dtype) { return b.cast(b.iota({1, bins, 1}, 1), dtype); }

/// f64[regions, bins, 3], where `first` has the whole shape and the others broadcast to it.
Value grids(Builder& b, Value first, Value step, Value count) {
  const auto column = [&](Value x) { return b.broadcast(b.cast(x, DType::F64), first.shape()); };
  return b.concat({column(first), column(step), column(count)}, 2);
}

Value pooled(Builder& b, const Call& call, RoiPoolKind kind, Value images, Value rows, Value columns) {
  const Value x = b.to_channels_last(call.input(0, 4, 4));
  images = checked_positions(b, b.reshape(images, {rows.dim(0)}), x.dim(0));
  return b.to_channels_first(b.make(RoiPool{kind}, {x, images, rows, columns}));
}

Results roi_align(Builder& b, const Call& call) {
  const Values box = box_columns(b, call, 4);
  const std::string_view coordinates =
      call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  const bool shifts = call.opset >= 16 && coordinates == "half_pixel";
  const int64_t samples = call.integer("sampling_ratio", 0);
  if (samples > RoiPool::most_samples)
    fail("sampling_ratio is above {}, which is the limit", RoiPool::most_samples);
  const auto along = [&](int axis, std::string_view attribute) {
    const int64_t bins = expect_positive(attribute, call.integer(attribute, 1));
    const auto edge = [&](int i) {
      return b.sub(b.mul(box[i], call.real("spatial_scale", 1)), shifts ? 0.5 : 0);
    };
    const Value start = edge(axis), length = b.sub(edge(axis + 2), start);
    const Value bin = b.div(shifts ? length : b.apply(Fn::Max, length, 1.0), static_cast<double>(bins));
    const Value count = samples > 0 ? b.scalar(bin.dtype(), static_cast<double>(samples))
                                    : b.apply(Fn::Min, b.apply(Fn::Ceil, bin), double{RoiPool::most_samples});
    const Value step = b.div(bin, count),
                corner = b.add(start, b.mul(bin_numbers(b, bins, bin.dtype()), bin));
    return grids(b, b.add(corner, b.mul(step, 0.5)), step, count);
  };
  const RoiPoolKind kind =
      call.choice("mode", {"avg", "max"}) == "avg" ? RoiPoolKind::Mean : RoiPoolKind::MaxCorner;
  const Value rows = along(1, "output_height");
  return pooled(b, call, kind, index_input(b, call, 2, 1, 1), rows, along(0, "output_width"));
}

Results max_roi_pool(Builder& b, const Call& call) {
  const Values box = box_columns(b, call, 5);
  const Ints shape = call.attribute("pooled_shape").integers;
  expect_count("pooled_shape", shape.size(), 2);
  const auto along = [&](int axis) {
    const int64_t bins = expect_positive("a size of pooled_shape", shape[axis]);
    const auto edge = [&](int i) { return b.apply(Fn::Round, b.mul(box[i], call.real("spatial_scale", 1))); };
    const Value start = edge(2 - axis), length = b.add(b.sub(edge(4 - axis), start), 1.0);
    const Value bin = b.div(b.apply(Fn::Max, length, 1.0), static_cast<double>(bins));
    const Value size = b.cast(b.dim_value(call.input(0, 4, 4).dim(2 + axis)), bin.dtype());
    const auto boundary = [&](Fn rounding, Value number) {
      return clamp(b, b.add(b.apply(rounding, b.mul(number, bin)), start), 0.0, size);
    };
    const Value number = bin_numbers(b, bins, bin.dtype()), first = boundary(Fn::Floor, number);
    return grids(b, first, b.scalar(DType::F64, 1), b.sub(boundary(Fn::Ceil, b.add(number, 1.0)), first));
  };
  const Value rows = along(0), columns = along(1);
  return pooled(b, call, RoiPoolKind::MaxPixel, b.cast(box[0], DType::I64), rows, columns);
}

}  // namespace

Importers roi_importers() {
  return {
      {"MaxRoiPool", max_roi_pool},
      {"RoiAlign", roi_align},
  };
}

}  // namespace ferrule::onnx
