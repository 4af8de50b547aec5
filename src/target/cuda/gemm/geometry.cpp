#include "target/cuda/gemm/geometry.hpp"

#include "base/byte_types.hpp"
#include "base/float_types.hpp"

namespace ferrule::cuda::gemm {
namespace {

void require(bool holds, const char* reason) {
  if (!holds) throw Unsuited{reason};
}

/// Makes the first `count` axes one, if they are evenly spaced.
std::optional<Axis<Dim>> as_rows(const View& view, int count) {
  Axis<Dim> rows;
  for (int axis = count - 1; axis >= 0; --axis) {
    if (view.shape[axis] == 1) continue;
    if (rows.size == 1) rows.pitch = view.strides[axis];
    if (view.strides[axis] != rows.pitch * rows.size) return std::nullopt;
    rows.size *= view.shape[axis];
  }
  rows.results = rows.size;
  return rows;
}

void check_operands(const View& a, const View& weights, bool fast_math) {
  // The tensor cores keep fewer bits of a sum of fp8 products than f32 has.
  const bool is_approximate = a.dtype == DType::F32 || a.dtype == DType::F8E4M3FN;
  require(a.dtype == DType::F16 || a.dtype == DType::BF16 || (is_approximate && fast_math) ||
              (is_byte_integer(a.dtype) && weights.dtype == DType::I8),
          "needs 16 bits or int8, or fast math for TF32 and fp8");
  require(weights.is_constant && is_static(weights.shape) && is_static(weights.strides) &&
              weights.offset.is_constant() && product(weights.shape) != 0,
          "needs constant weights");
  require(a.strides.back() == 1, "needs contiguous channels");
}

void check_alignment(const Geometry<Dim>& g) {
  for (const Dim elements : {g.offset, g.x.pitch, g.y.pitch, g.image_pitch})
    require(known_multiple(elements, g.alignment()) && !known_lt(elements, 0),
            "needs rows aligned to 16 bytes");
}

Geometry<Dim> of_product(const MatMulProblem& product) {
  const int last = product.a.rank() - 1;
  const std::optional<Axis<Dim>> rows = as_rows(product.a, last);
  require(rows.has_value(), "needs evenly spaced rows");
  const Ints strides = evaluate(product.b.strides);
  for (int axis = 0; axis < last - 1; ++axis) require(strides[axis] == 0, "needs one matrix of weights");
  return {
      .dtype = product.a.dtype,
      .x = *rows,
      .offset = product.a.offset,
      .channels = product.b.shape[last - 1].value(),
      .columns = product.b.shape[last].value(),
      .weights = {.offset = product.b.offset.value(), .column = strides[last], .channel = strides[last - 1]}};
}

/// Neighbouring pixels of few channels are one run of memory, which fills a chunk better than each alone.
void merge_narrow_taps(Geometry<Dim>& g) {
  Axis<Dim>& x = g.x;
  const bool is_one_run = x.pitch == g.channels && x.dilation == 1 && x.pad_before == 0 && x.pad_after == 0;
  if (x.taps == 1 || !is_one_run || 64 % byte_size(g.dtype, g.channels) != 0) return;
  g.weights.channels_of_tap = g.channels;
  g.channels *= x.taps;
  x.size = x.size - (x.taps - 1);
  x.taps = 1;
}

Geometry<Dim> window_of(const ConvProblem& conv) {
  const Window& window = conv.conv.window;
  const int rank = window.rank();
  require(conv.direction == Direction::Forward, "not forward");
  require(rank == 1 || rank == 2, "needs one or two dimensions");
  const Ints strides = evaluate(conv.w.strides);
  const auto axis = [&](int i) -> Axis<Dim> {
    return {conv.x.shape[i + 1], conv.x.strides[i + 1],       conv.y.shape[i + 1], window.pad_before[i],
            window.pad_after[i], conv.w.shape[i + 1].value(), window.strides[i],   window.dilations[i]};
  };
  Geometry<Dim> g = {
      .dtype = conv.x.dtype,
      .is_image = true,
      .x = axis(rank - 1),
      .y = rank == 2 ? axis(0) : Axis<Dim>(),
      .images = conv.x.shape[0],
      .image_pitch = conv.x.strides[0],
      .offset = conv.x.offset,
      .channels = conv.w.shape.back().value(),
      .columns = conv.w.shape[0].value(),
      .groups = conv.conv.groups,
      .weights = {conv.w.offset.value(), strides[0], strides[1], strides[rank], strides.back()}};
  for (const Axis<Dim>* a : {&g.x, &g.y}) {
    const bool is_near =
        (a->taps - 1) * a->dilation < 128 && !known_le(128, max(a->pad_before, a->pad_after));
    require(is_near && a->stride <= 8, "its window is too wide for the copy engine");
  }
  return g;
}

Geometry<Dim> of_conv(const ConvProblem& conv, bool fast_math) {
  check_operands(conv.x, conv.w, fast_math);
  require(!conv.is_depthwise(), "a depthwise convolution has no sum over channels");
  // Zero weights keep the groups of a tile apart, so an infinity would cross between them.
  require(conv.conv.groups == 1 || fast_math || is_integer(conv.x.dtype), "needs fast math for groups");
  Geometry<Dim> g = window_of(conv);
  const auto is_pointwise = [](const Axis<Dim>& a) {
    return a.taps == 1 && a.stride == 1 && a.pad_before == 0 && a.pad_after == 0;
  };
  if (const auto rows = as_rows(conv.x, conv.x.rank() - 1); rows && is_pointwise(g.x) && is_pointwise(g.y)) {
    g.is_image = false;
    g.x = *rows;
    g.y = {};
    g.images = 1;
    g.image_pitch = 0;
  }
  if (g.groups == 1) merge_narrow_taps(g);
  return g;
}

Geometry<Dim> of_separable(const SeparableProblem& pair, bool fast_math) {
  const Geometry<Dim> product = of_conv(pair.second, fast_math);
  Geometry<Dim> g = of_depthwise(pair.first);
  require(g.dtype == product.dtype, "needs one type for both");
  require(g.x.stride == 1 && g.y.stride == 1 && g.x.taps > 1, "needs a window of stride 1");
  require(is_static({g.x.size, g.y.size, g.x.results, g.y.results}), "needs a static image");
  g.channels = product.channels, g.columns = product.columns, g.groups = 1, g.weights = product.weights;
  g.is_separable = true;
  return g;
}

Geometry<Dim> of_bottleneck(const BottleneckProblem& pair, bool fast_math) {
  Geometry<Dim> g = of_conv(pair.first, fast_math);
  const Geometry<Dim> next = of_conv(pair.second, fast_math);
  require(g.dtype == next.dtype && is_activation_type(g.dtype), "needs one float type for both");
  require(!g.is_image && g.groups == 1 && g.columns % 64 == 0 && g.columns <= 256,
          "needs whole rows in a tile");
  require(next.columns % 32 == 0 && next.columns <= 128, "needs few columns after");
  g.next_columns = static_cast<int>(next.columns);
  return g;
}

}  // namespace

Geometry<Dim> of_depthwise(const ConvProblem& conv) {
  constexpr int64_t most_taps = 7;
  require(conv.is_depthwise() && conv.w.shape[0] == conv.conv.groups, "not one filter for each channel");
  require(is_activation_type(conv.x.dtype), "needs f32, f16 or bf16");
  check_operands(conv.x, conv.w, true);
  const Geometry<Dim> g = window_of(conv);
  require(std::max(g.x.taps, g.y.taps) <= most_taps && g.x.dilation == 1 && g.y.dilation == 1,
          "needs a small window with no gaps");
  check_alignment(g);
  return g;
}

Geometry<Dim> geometry_of(const Problem& problem) {
  Geometry<Dim> g;
  if (const auto* product = product_in(problem)) {
    check_operands(product->a, product->b, problem.fast_math);
    g = of_product(*product);
    g.parts = problem.as<GatedProblem>() ? 2 : 1;
    require_whole_halves(g);
  } else if (const auto* separable = problem.as<SeparableProblem>()) {
    g = of_separable(*separable, problem.fast_math);
  } else if (const auto* bottleneck = problem.as<BottleneckProblem>()) {
    g = of_bottleneck(*bottleneck, problem.fast_math);
  } else {
    g = of_conv(*conv_in(problem), problem.fast_math);
  }
  check_alignment(g);
  require(g.columns < 1 << 24 && g.channels * g.groups * g.x.taps * g.y.taps < 1 << 27,
          "has too many weights");
  return g;
}

Sizes sizes_of(const Geometry<Dim>& g, const std::function<int64_t(Dim)>& value) {
  const auto axis = [&](const Axis<Dim>& a) -> Axis<int64_t> {
    return {value(a.size),      value(a.pitch), value(a.results), value(a.pad_before),
            value(a.pad_after), a.taps,         a.stride,         a.dilation};
  };
  return {g.dtype,         g.is_image,    axis(g.x), axis(g.y), value(g.images), value(g.image_pitch),
          value(g.offset), g.channels,    g.columns, g.groups,  g.weights,       g.parts,
          g.is_separable,  g.next_columns};
}

Sizes typical_sizes(const Geometry<Dim>& geometry) {
  const Dim fewest = min(geometry.images, min(geometry.x.results, geometry.y.results));
  if (typical_where(fewest, fewest) <= 0) return sizes_of(geometry, typical);
  return sizes_of(geometry, [&](Dim size) { return typical_where(fewest, size); });
}

}  // namespace ferrule::cuda::gemm
