// Operators that read an image at fractional coordinates, as a weighted sum of gathered pixels.
#include "import/onnx/operators/common.hpp"
#include "import/onnx/operators/interpolation.hpp"
#include "import/onnx/operators/window_geometry.hpp"

namespace ferrule::onnx {
namespace {

struct Sampling {
  /// 1 for the nearest, 2 for linear and 4 for cubic interpolation.
  int taps = 2;
  std::string_view padding = "zeros";
  /// Whether a reflection is about the middle of the outermost pixel, and not its edge.
  bool align_corners = false;
};

/// One neighbour along one axis. The weight is null for 1, and `inside` for always.
struct Tap {
  Value index, weight, inside;
};

Tap padded_tap(Builder& b, const Sampling& how, Value index, Dim size) {
  if (how.padding == "reflection") {
    const Dim period = 2 * (how.align_corners ? size - 1 : size);
    index = b.apply(Fn::Mod, index, b.dim_value(period));
    return {b.apply(Fn::Min, index, b.sub(b.dim_value(how.align_corners ? period : period - 1), index))};
  }
  const Value clamped = clamp(b, index, 0.0, b.dim_value(size - 1));
  return {.index = clamped, .inside = how.padding == "zeros" ? b.apply(Fn::Equal, index, clamped) : Value()};
}

std::vector<Tap> taps_around(Builder& b, const Sampling& how, Value at, Dim size) {
  if (how.taps == 1) return {padded_tap(b, how, b.cast(b.apply(Fn::Nearbyint, at), DType::I64), size)};
  const Value below = b.apply(Fn::Floor, at), fraction = b.sub(at, below);
  std::vector<Tap> taps;
  for (int i = 1 - how.taps / 2; i <= how.taps / 2; ++i) {
    const auto offset = static_cast<double>(i);
    const Value distance = i > 0 ? b.sub(offset, fraction) : b.sub(fraction, offset);
    taps.push_back(padded_tap(b, how, b.cast(b.add(below, offset), DType::I64), size));
    taps.back().weight = how.taps == 2 ? linear_weight(b, distance) : cubic_weight(b, distance, -0.75);
  }
  return taps;
}

/// x[N, spatial..., C] at coordinates that are each [N, places...] gives [N, places..., C].
Value sample(Builder& b, Value x, const Values& coordinates, const Sampling& how) {
  constexpr int64_t most_corners = 256;
  std::vector<std::vector<Tap>> axes;
  int64_t corners = 1;
  for (const Value at : coordinates) {
    axes.push_back(taps_around(b, how, at, x.dim(std::ssize(axes) + 1)));
    corners *= how.taps;
    if (corners > most_corners) fail("a sample reads more than {} pixels, which is the limit", most_corners);
  }
  const auto fold = [&](Fn fn, Value a, Value next) {
    return a && next ? b.apply(fn, a, next) : a ? a : next;
  };
  Value sum;
  for (int64_t corner = 0; corner < corners; ++corner) {
    Values indices = {b.iota(coordinates[0].shape(), 0)};
    Value weight, inside;
    for (int64_t rest = corner; const std::vector<Tap>& taps : axes) {
      const Tap& tap = taps[rest % how.taps];
      rest /= how.taps;
      indices.push_back(tap.index);
      weight = fold(Fn::Mul, weight, tap.weight);
      inside = fold(Fn::And, inside, tap.inside);
    }
    Value term = b.gather(x, 0, indices);
    if (weight) term = b.mul(term, aligned_to(b, b.cast(weight, x.dtype()), 0, term.rank()));
    if (inside) term = b.where(aligned_to(b, inside, 0, term.rank()), term, b.scalar(x.dtype(), 0));
    sum = fold(Fn::Add, sum, term);
  }
  return sum;
}

Results grid_sample(Builder& b, const Call& call) {
  const Value x = call.input(0, 3), grid = widen(b, call.input(1, x.rank(), x.rank()));
  const int rank = x.rank() - 2;
  const Dims shape = joined(joined({x.dim(0)}, sizes_of(grid, 1, rank + 1)), {rank});
  const std::string_view mode = call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const Sampling how = {mode == "nearest"          ? 1
                        : mode.ends_with("linear") ? 2
                                                   : 4,
                        call.choice("padding_mode", {"zeros", "border", "reflection"}),
                        call.flag("align_corners")};
  // The grid lists the innermost axis first, and spans [-1, 1].
  const Values normalized = components(b, expect_shape(b, "the grid", grid, shape));
  Values coordinates;
  for (int axis = 0; axis < rank; ++axis) {
    const Dim span = x.dim(axis + 2) - (how.align_corners ? 1 : 0);
    const Value doubled =
        b.mul(b.add(normalized[rank - 1 - axis], 1.0), b.cast(b.dim_value(span), grid.dtype()));
    coordinates.push_back(b.mul(how.align_corners ? doubled : b.sub(doubled, 1.0), 0.5));
  }
  const DType working = how.taps == 1 ? x.dtype() : real_type(x.dtype());
  const Value y = sample(b, b.to_channels_last(b.cast(x, working)), coordinates, how);
  return b.cast(b.to_channels_first(y), x.dtype());
}

Results affine_grid(Builder& b, const Call& call) {
  const Dims size = call.known_sizes(1);
  if (size.size() != 4 && size.size() != 5) fail("the size {} must have 4 or 5 elements", to_string(size));
  expect_sizes(b, "the size", size);
  const int64_t rank = std::ssize(size) - 2;
  const Value theta = expect_shape(b, "theta", call.input(0), {size[0], rank, rank + 1});
  const Values columns = components(
      b, b.reshape(b.cast(theta, DType::F64), joined(joined({size[0]}, Dims(rank, 1)), {rank, rank + 1})));
  Value grid = columns[rank];
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim length = size[axis + 2];
    // An aligned axis of one pixel lies at -1.
    const Dim span = call.flag("align_corners") ? max(length - 1, 1) : length;
    const Value doubled = b.mul(b.cast(positions(b, length), DType::F64), 2.0);
    const Value at =
        b.sub(b.div(b.add(doubled, call.flag("align_corners") ? 0.0 : 1.0), size_value(b, span)), 1.0);
    grid = b.add(grid, b.mul(columns[rank - 1 - axis], aligned_to(b, at, axis + 1, grid.rank())));
  }
  return b.cast(grid, theta.dtype());
}

/// Samples what lies under each tap of each window, and multiplies those patches by the weights.
Results deform_conv(Builder& b, const Call& call) {
  const Value x = call.input(0, 3), w = call.input(1, x.rank(), x.rank());
  const int rank = x.rank() - 2;
  const Window window = stated_window(call, rank);
  const Dims kernel = sizes_of(w, 2, w.rank()), image = sizes_of(x, 2, x.rank());
  const Dims places = window_places(b, window, image, kernel);
  const Dim batch = x.dim(0), channels = x.dim(1), taps = product(kernel), pixels = product(places);
  const Dim shifts = expect_positive("offset_group", call.integer("offset_group", 1));
  const Dim shifted_together = exact_quotient(b, "the channels", channels, shifts);

  const auto by_tap = [&](size_t input, std::string_view what, Dim numbers) {
    const Value given =
        expect_shape(b, what, call.input(input), joined({batch, shifts * taps * numbers}, places));
    return b.transpose(b.reshape(widen(b, given), {batch * shifts, taps, numbers, pixels}), {0, 3, 1, 2});
  };
  Values coordinates = components(b, by_tap(2, "the offsets", rank));
  const Values regular = tap_coordinates(b, window, places, kernel);
  for (int axis = 0; axis < rank; ++axis) {
    const Value at = b.reshape(regular[axis], {pixels, taps});
    coordinates[axis] = b.add(coordinates[axis], b.cast(at, coordinates[axis].dtype()));
  }
  const Value planes = b.reshape(widen(b, x), joined({batch * shifts, shifted_together}, image));
  Value patches = sample(b, b.to_channels_last(planes), coordinates, {});
  if (call.has_input(4)) patches = b.mul(patches, by_tap(4, "the mask", 1));

  const Dim groups = expect_positive("group", call.integer("group", 1)), depth = w.dim(1);
  const Dim filters = exact_quotient(b, "the filters", w.dim(0), groups);
  b.assume_equal(channels, groups * depth);
  patches = b.reshape(b.cast(patches, x.dtype()), {batch, shifts, pixels, taps, shifted_together});
  patches = b.reshape(b.transpose(patches, {0, 2, 3, 1, 4}), {batch * pixels, taps, groups, depth});
  patches = b.reshape(b.transpose(patches, {2, 0, 1, 3}), {groups, batch * pixels, taps * depth});
  const Value weights = b.transpose(b.reshape(w, {groups, filters, depth, taps}), {0, 3, 2, 1});
  const Value products = b.matmul(patches, b.reshape(weights, {groups, taps * depth, filters}));
  Value y = b.reshape(b.transpose(products, {1, 0, 2}), joined(joined({batch}, places), {w.dim(0)}));
  if (call.has_input(3)) y = b.add(y, b.broadcast(call.input(3, 1, 1), y.shape()));
  return b.to_channels_first(y);
}

}  // namespace

Importers sampling_importers() {
  return {
      {"AffineGrid", affine_grid},
      {"DeformConv", deform_conv},
      {"GridSample", grid_sample},
  };
}

}  // namespace ferrule::onnx
