// Resizing, one axis at a time: each output is a weighted sum of a few gathered inputs. Indices and weights
// are computed in the graph, so sizes may be open; where they are not, the passes fold both into tables.
#include <algorithm>
#include <cmath>

#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {
namespace {

struct Axis {
  int64_t index;
  Dim from, to;
  /// Absent if it is `to / from`, which stays a fraction so that ties round exactly.
  std::optional<double> scale;
  double crop_start = 0, crop_end = 1;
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

double real_size(Dim size) {
  if (!size.is_constant()) fail("this mode needs a fixed size for {}; give it one", to_string(size));
  return static_cast<double>(size.value());
}

Dim scaled_size(Dim size, double scale) {
  constexpr int64_t fixed_point = 1024;
  if (!(scale > 0 && scale <= INT32_MAX)) fail("a scale is {} but must be from 0 to {}", scale, INT32_MAX);
  const double numerator = scale * fixed_point;
  if (numerator == std::floor(numerator))
    return floor_div(size * static_cast<int64_t>(numerator), fixed_point);
  return static_cast<int64_t>(std::min(real_size(size) * scale, 0x1p62));
}

void keep_aspect_ratio(std::vector<Axis>& axes, bool not_larger) {
  std::vector<double> scales;
  for (const Axis& axis : axes) scales.push_back(real_size(axis.to) / std::max(real_size(axis.from), 1.0));
  for (Axis& axis : axes) {
    axis.scale = not_larger ? std::ranges::min(scales) : std::ranges::max(scales);
    axis.to = std::llround(std::min(*axis.scale * real_size(axis.from), 0x1p62));
  }
}

std::vector<Axis> resized_axes(Builder& b, const Call& call, const Method& method) {
  const Value x = call.input(0);
  std::vector<Axis> axes;
  for (int64_t i : checked_axes(call.integers("axes", axis_range(0, x.rank())), x.rank())) {
    axes.push_back({.index = i, .from = x.dim(i)});
  }
  if (call.has_input(3) && call.input(3).type().size() != 0) {
    const Dims sizes = call.known_dims(3);
    expect_count("sizes", sizes.size(), axes.size());
    expect_sizes(b, "the sizes", sizes);
    for (size_t i = 0; i < axes.size(); ++i) axes[i].to = sizes[i];
    const auto policy = call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy != "stretch") keep_aspect_ratio(axes, policy == "not_larger");
  } else {
    const auto scales =
        call.has("scales") ? call.attribute("scales").reals : call.known_reals(call.opset < 11 ? 1 : 2);
    expect_count("scales", scales.size(), axes.size());
    for (size_t i = 0; i < axes.size(); ++i)
      axes[i].to = scaled_size(axes[i].from, scales[i]), axes[i].scale = scales[i];
  }
  if (method.coordinates == "tf_crop_and_resize") {
    const std::vector<double> roi = call.known_reals(1);
    expect_count("roi", roi.size(), 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i)
      axes[i].crop_start = roi[i], axes[i].crop_end = roi[axes.size() + i];
  }
  return axes;
}

Value size_value(Builder& b, Dim size) { return b.cast(list_value(b, {size}, {}), DType::F64); }

/// f64[to]: where each output lies among the inputs.
Value source_coordinates(Builder& b, const Axis& axis, std::string_view kind) {
  const Value y = b.cast(positions(b, axis.to), DType::F64);
  const Value from = size_value(b, axis.from), to = size_value(b, axis.to),
              last = size_value(b, axis.from - 1);
  const auto unscaled = [&](Value x) {
    return axis.scale ? b.div(x, *axis.scale) : b.div(b.mul(x, from), to);
  };
  const auto unless_alone = [&](Value x, double alone) {
    return b.where(b.apply(Fn::Equal, to, 1.0), b.mul(last, alone), x);
  };
  if (kind == "asymmetric") return unscaled(y);
  if (kind == "align_corners" || kind == "tf_crop_and_resize") {
    const Value spread = b.div(b.mul(y, last), size_value(b, max(axis.to - 1, 1)));
    if (kind == "align_corners") return spread;
    const Value offset = b.mul(spread, axis.crop_end - axis.crop_start);
    return unless_alone(b.add(offset, b.mul(last, axis.crop_start)), (axis.crop_start + axis.crop_end) / 2);
  }
  const Value middle = unscaled(b.add(y, 0.5));
  if (kind == "tf_half_pixel_for_nn") return middle;
  const Value x = b.sub(middle, 0.5);
  if (kind == "half_pixel_symmetric") return b.add(x, b.mul(b.sub(from, unscaled(to)), 0.5));
  return kind == "pytorch_half_pixel" ? unless_alone(x, 0) : x;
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
  return method.rounding == "floor" || (method.rounding == "early" && axis.scale >= 1);
}

/// The factor, if nearest-neighbour resizing only repeats each element.
std::optional<Dim> repetition(const Axis& axis, const Method& method) {
  const Dim factor = floor_div(axis.to, axis.from);
  if (!factor.is_constant() || factor * axis.from != axis.to) return std::nullopt;
  if (axis.scale && *axis.scale != real_size(factor)) return std::nullopt;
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

/// The triangle, or Keys' cubic kernel, at distance `d`.
Value filter_weight(Builder& b, const Method& method, Value d) {
  if (method.mode != "cubic") return b.apply(Fn::Relu, b.sub(1.0, d));
  const auto polynomial = [&](std::initializer_list<double> coefficients) {
    Value sum;
    for (double c : coefficients) sum = sum ? b.add(b.mul(sum, d), c) : b.scalar(DType::F64, c);
    return sum;
  };
  const double a = method.cubic_a;
  const Value near = polynomial({a + 2, -(a + 3), 0, 1}), far = polynomial({a, -5 * a, 8 * a, -4 * a});
  const Value tail = b.where(b.apply(Fn::Less, d, 2.0), far, b.scalar(DType::F64, 0));
  return b.where(b.apply(Fn::LessEqual, d, 1.0), near, tail);
}

Value interpolate(Builder& b, Value x, const Axis& axis, const Method& method, Value source) {
  constexpr int max_reach = 512;
  // Antialiasing stretches the filter by as much as the axis shrinks.
  const double shrink =
      method.antialias ? std::min(axis.scale ? *axis.scale : real_size(axis.to) / real_size(axis.from), 1.0)
                       : 1;
  const double reach = std::ceil((method.mode == "cubic" ? 2 : 1) / shrink);
  if (!(reach <= max_reach))
    fail("the filter spans more than {} elements, which is the limit", 2 * max_reach);
  Values taps, weights;
  Value total, sum;
  for (int offset = 1 - static_cast<int>(reach); offset <= reach; ++offset) {
    taps.push_back(b.add(b.apply(Fn::Floor, source), static_cast<double>(offset)));
    Value weight = filter_weight(b, method, scaled(b, b.apply(Fn::Abs, b.sub(taps.back(), source)), shrink));
    if (method.exclude_outside) weight = b.mul(weight, b.cast(is_inside(b, axis, taps.back()), DType::F64));
    total = total ? b.add(total, weight) : weight;
    weights.push_back(weight);
  }
  for (size_t i = 0; i < taps.size(); ++i) {
    const Value weight = method.antialias || method.exclude_outside ? b.div(weights[i], total) : weights[i];
    const Value factor = aligned_to(b, b.cast(weight, x.dtype()), axis.index, x.rank());
    const Value term = b.mul(sample(b, x, axis, taps[i]), factor);
    sum = sum ? b.add(sum, term) : term;
  }
  return sum;
}

Results resize(Builder& b, const Call& call) {
  const Method method = method_of(call);
  const DType dtype = call.input(0).dtype();
  const bool is_nearest = method.mode == "nearest";
  Value x = b.cast(call.input(0), is_nearest ? dtype : is_float(dtype) ? widened(dtype) : DType::F64);
  Value inside;
  for (const Axis& axis : resized_axes(b, call, method)) {
    if (axis.to == axis.from && axis.scale.value_or(1) == 1 && axis.crop_start == 0 && axis.crop_end == 1)
      continue;
    const Value source = source_coordinates(b, axis, method.coordinates);
    x = (is_nearest ? nearest : interpolate)(b, x, axis, method, source);
    if (method.coordinates != "tf_crop_and_resize") continue;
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
