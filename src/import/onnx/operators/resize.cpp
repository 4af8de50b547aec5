// Resizing, one axis at a time: each output is a weighted sum of a few gathered inputs. Indices and weights
// are computed in the graph, so sizes may be open; where they are not, the passes fold both into tables.
#include <cmath>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/operators/interpolation.hpp"

namespace ferrule::onnx {
namespace {

struct Axis {
  int64_t index;
  Dim from, to;
  /// The scale is `grown / original`. It stays a fraction so that ties round exactly.
  Dim grown, original;
};

/// The attributes. Before opset 11 the rounding is "early": up if the axis shrinks, and otherwise down.
struct Method {
  std::string_view mode, coordinates, rounding;
  double cubic_a;
  bool antialias, exclude_outside;
};

Method method_of(const Call& call) {
  Method method{
      call.choice("mode", {"nearest", "linear", "bilinear", "cubic"}),
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      call.real("cubic_coeff_a", -0.75),
      call.flag("antialias"),
      call.flag("exclude_outside"),
  };
  if (call.opset < 11) method.coordinates = "asymmetric", method.rounding = "early";
  return method;
}

/// A float is a whole number over a power of two.
void set_scale(Axis& axis, double scale) {
  if (!(scale >= 0x1p-24 && scale <= 0x1p24)) fail("a scale is {} but must be from 2^-24 to 2^24", scale);
  int64_t denominator = 1;
  const auto numerator = [&] { return static_cast<float>(scale) * static_cast<float>(denominator); };
  while (numerator() != std::floor(numerator())) denominator *= 2;
  axis.grown = static_cast<int64_t>(numerator());
  axis.original = denominator;
  axis.to = floor_div(axis.from * axis.grown, axis.original);
}

/// Gives every axis the least, or the greatest, of their scales.
void keep_aspect_ratio(std::vector<Axis>& axes, bool not_larger) {
  Dim common = 1;
  for (const Axis& axis : axes) common *= axis.from;
  std::optional<Dim> grown;
  for (const Axis& axis : axes) {
    const Dim own = floor_div(common, axis.from) * axis.to;
    grown = !grown ? own : not_larger ? min(*grown, own) : max(*grown, own);
  }
  for (Axis& axis : axes) {
    const Dim others = floor_div(common, axis.from);
    axis = {axis.index, axis.from, floor_div(2 * grown.value_or(0) + others, 2 * others), grown.value_or(0),
            common};
  }
}

std::vector<Axis> resized_axes(Builder& b, const Call& call) {
  const Value x = call.input(0);
  std::vector<Axis> axes;
  for (int64_t i : checked_axes(call.integers("axes", axis_range(0, x.rank())), x.rank())) {
    axes.push_back({.index = i, .from = x.dim(i), .original = x.dim(i)});
  }
  if (call.has_input(3) && call.input(3).type().size() != 0) {
    const Dims sizes = call.known_sizes(3);
    expect_count("sizes", sizes.size(), axes.size());
    expect_sizes(b, "the sizes", sizes);
    for (size_t i = 0; i < axes.size(); ++i) axes[i].to = axes[i].grown = sizes[i];
    const auto policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy != "stretch") keep_aspect_ratio(axes, policy == "not_larger");
  } else {
    const auto scales =
        call.has("scales") ? call.attribute("scales").reals : call.known_reals(call.opset < 11 ? 1 : 2);
    expect_count("scales", scales.size(), axes.size());
    for (size_t i = 0; i < axes.size(); ++i) set_scale(axes[i], scales[i]);
  }
  return axes;
}

/// f64[to]: where each output lies among the inputs.
Value source_coordinates(Builder& b, const Axis& axis, std::string_view kind) {
  const Value y = b.cast(positions(b, axis.to), DType::F64);
  const Value from = size_value(b, axis.from), to = size_value(b, axis.to);
  const auto unscaled = [&](Value x) {
    return b.div(b.mul(x, size_value(b, axis.original)), size_value(b, axis.grown));
  };
  if (kind == "asymmetric") return unscaled(y);
  if (kind == "align_corners" || kind == "tf_crop_and_resize")
    return b.div(b.mul(y, size_value(b, axis.from - 1)), size_value(b, max(axis.to - 1, 1)));
  const Value middle = unscaled(b.add(y, 0.5));
  if (kind == "tf_half_pixel_for_nn") return middle;
  const Value x = b.sub(middle, 0.5);
  if (kind == "half_pixel_symmetric") return b.add(x, b.mul(b.sub(from, unscaled(to)), 0.5));
  return kind == "pytorch_half_pixel" ? b.where(b.apply(Fn::Equal, to, 1.0), b.scalar(DType::F64, 0), x) : x;
}

/// Moves coordinates that span the whole axis into the part between two fractions of it.
Value cropped(Builder& b, const Axis& axis, Value coordinates, const Values& ends) {
  const Value last = size_value(b, axis.from - 1);
  const Value spread =
      b.where(b.apply(Fn::Equal, size_value(b, axis.to), 1.0), b.mul(last, 0.5), coordinates);
  return b.add(b.mul(spread, b.sub(ends[1], ends[0])), b.mul(last, ends[0]));
}

Value clamped(Builder& b, const Axis& axis, Value coordinates) {
  return clamp(b, coordinates, 0.0, size_value(b, axis.from - 1));
}

Value is_inside(Builder& b, const Axis& axis, Value coordinates) {
  return b.apply(Fn::Equal, coordinates, clamped(b, axis, coordinates));
}

Value sample(Builder& b, Value x, const Axis& axis, Value whole_coordinates) {
  return b.gather(x, axis.index, {b.cast(clamped(b, axis, whole_coordinates), DType::I64)});
}

bool rounds_down(const Axis& axis, const Method& method) {
  return method.rounding == "floor" || (method.rounding == "early" && known_le(axis.original, axis.grown));
}

/// The factor, if nearest-neighbour resizing only repeats each element.
std::optional<Dim> repetition(const Axis& axis, const Method& method) {
  const Dim factor = floor_div(axis.to, axis.from);
  if (!factor.is_constant() || factor * axis.from != axis.to) return std::nullopt;
  if (axis.grown != factor * axis.original) return std::nullopt;
  const bool repeats = (method.coordinates == "asymmetric" && rounds_down(axis, method)) ||
                       (method.coordinates.ends_with("half_pixel") && method.rounding.starts_with("round"));
  return repeats ? std::optional(factor) : std::nullopt;
}

Value nearest(Builder& b, Value x, const Axis& axis, const Method& method, Value source) {
  if (const auto factor = repetition(axis, method)) return repeat_axis(b, x, axis.index, 1, *factor);
  if (method.rounding == "round_prefer_floor")
    return sample(b, x, axis, b.apply(Fn::Ceil, b.sub(source, 0.5)));
  if (method.rounding == "round_prefer_ceil")
    return sample(b, x, axis, b.apply(Fn::Floor, b.add(source, 0.5)));
  return sample(b, x, axis, b.apply(rounds_down(axis, method) ? Fn::Floor : Fn::Ceil, source));
}

Value filter_weight(Builder& b, const Axis& axis, const Method& method, Value tap, Value distance) {
  const Value weight =
      method.mode == "cubic" ? cubic_weight(b, distance, method.cubic_a) : linear_weight(b, distance);
  return method.exclude_outside ? b.mul(weight, b.cast(is_inside(b, axis, tap), DType::F64)) : weight;
}

Value interpolate(Builder& b, Value x, const Axis& axis, const Method& method, Value source) {
  const int reach = method.mode == "cubic" ? 2 : 1;
  Values taps, weights;
  Value total, sum;
  for (int offset = 1 - reach; offset <= reach; ++offset) {
    const Value tap = taps.emplace_back(b.add(b.apply(Fn::Floor, source), static_cast<double>(offset)));
    weights.push_back(filter_weight(b, axis, method, tap, b.apply(Fn::Abs, b.sub(tap, source))));
    total = total ? b.add(total, weights.back()) : weights.back();
  }
  for (size_t i = 0; i < taps.size(); ++i) {
    const Value weight = method.exclude_outside ? b.div(weights[i], total) : weights[i];
    const Value factor = aligned_to(b, b.cast(weight, x.dtype()), axis.index, x.rank());
    const Value term = b.mul(sample(b, x, axis, taps[i]), factor);
    sum = sum ? b.add(sum, term) : term;
  }
  return sum;
}

/// The filter stretches by as much as the axis shrinks, so its taps get an axis of their own.
Value antialias(Builder& b, Value x, const Axis& axis, const Method& method, Value source) {
  const Dim stretched = max(axis.original, axis.grown);
  const Dim reach = ceil_div(stretched * (method.mode == "cubic" ? 2 : 1), axis.grown);
  const Value offsets = b.sub(b.cast(positions(b, 2 * reach), DType::F64), size_value(b, reach - 1));
  const Value middle = aligned_to(b, source, 0, 2), taps = b.add(b.apply(Fn::Floor, middle), offsets);
  const Value shrink = b.div(size_value(b, axis.grown), size_value(b, stretched));
  Value weights = filter_weight(b, axis, method, taps, b.mul(b.apply(Fn::Abs, b.sub(taps, middle)), shrink));
  weights = b.cast(b.div(weights, b.reduce(ReduceKind::Sum, weights, {1})), x.dtype());
  const Value terms = b.mul(sample(b, x, axis, taps), aligned_to(b, weights, axis.index, x.rank() + 1));
  return remove_axes(b, b.reduce(ReduceKind::Sum, terms, {axis.index + 1}), {axis.index + 1});
}

Results resize(Builder& b, const Call& call) {
  const Method method = method_of(call);
  const DType dtype = call.input(0).dtype();
  const bool is_nearest = method.mode == "nearest", crops = method.coordinates == "tf_crop_and_resize";
  const std::vector<Axis> axes = resized_axes(b, call);
  Value x = b.cast(call.input(0), is_nearest ? dtype : real_type(dtype));
  Value inside;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Axis& axis = axes[i];
    if (axis.grown == axis.original && !crops) continue;
    Value source = source_coordinates(b, axis, method.coordinates);
    if (crops) {
      const Value roi = expect_shape(b, "roi", b.cast(call.input(1), DType::F64), {2 * std::ssize(axes)});
      source = cropped(b, axis, source, components(b, b.slice(roi, 0, i, 2, std::ssize(axes))));
    }
    const bool stretches = method.antialias && !known_le(axis.original, axis.grown);
    x = (is_nearest ? nearest : stretches ? antialias : interpolate)(b, x, axis, method, source);
    if (!crops) continue;
    const Value here = aligned_to(b, is_inside(b, axis, source), axis.index, x.rank());
    inside = inside ? b.apply(Fn::And, inside, here) : here;
  }
  if (inside) x = b.where(inside, x, b.scalar(x.dtype(), call.real("extrapolation_value", 0)));
  return b.cast(is_float(dtype) || is_nearest ? x : b.apply(Fn::Nearbyint, x), dtype);
}

}  // namespace

Importers resize_importers() {
  return {
      {"Resize", resize},
      {"Upsample", resize},
  };
}

}  // namespace ferrule::onnx
