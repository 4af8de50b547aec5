// Convolutions and pools. ONNX puts the channels first and our operators put them last, so each is wrapped in
// transposes, which the layout pass cancels.
#include <utility>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/operators/window_geometry.hpp"
#include "sym/undecided.hpp"

namespace ferrule::onnx {
namespace {

bool pads_to_same(const Call& call) { return auto_pad(call).starts_with("SAME"); }

/// The part of an automatic padding that goes before the data.
Dim leading_pad(const Call& call, Dim total) {
  return auto_pad(call) == "SAME_UPPER" ? floor_div(max(total, 0), 2) : ceil_div(max(total, 0), 2);
}

Dim span(const Window& window, int axis, Dim size) { return (size - 1) * window.dilations[axis] + 1; }

/// For `x` with its channels last.
Window sliding_window(const Call& call, Value x, const Dims& kernel) {
  Window window = stated_window(call, x.rank() - 2);
  for (int axis = 0; axis < window.rank() && pads_to_same(call); ++axis) {
    const Dim length = x.dim(axis + 1), stride = window.strides[axis];
    const Dim total =
        max((ceil_div(length, stride) - 1) * stride + span(window, axis, kernel[axis]) - length, 0);
    window.pad_before[axis] = leading_pad(call, total);
    window.pad_after[axis] = total - window.pad_before[axis];
  }
  return window;
}

/// The input and the weights with their channels last.
struct ConvOperands {
  Value x, w;
  Dims kernel;
  int64_t groups;
};

ConvOperands conv_operands(Builder& b, const Call& call) {
  const Value x = call.input(0, 3), w = call.input(1, x.rank(), x.rank());
  const Dims kernel = sizes_of(w, 2, w.rank()), stated = to_dims(call.integers("kernel_shape", {}));
  if (!stated.empty() && is_static(kernel) && stated != kernel) {
    fail("kernel_shape is {} but the weights are {}", to_string(stated), to_string(w.type()));
  }
  const int64_t groups = expect_positive("group", call.integer("group", 1));
  // An open number of filters is written as a multiple of the groups, so that solvers can divide it.
  Dims shape = w.shape();
  if (!shape[0].is_constant()) shape[0] = exact_quotient(b, "the filters", shape[0], groups) * groups;
  return {b.to_channels_last(x), b.to_channels_last(b.reshape(w, shape)), kernel, groups};
}

/// `x` with the number of channels that the weights expect, if either number is open.
Value with_channels(Builder& b, Value x, Dim channels) {
  if (x.dim(-1).is_constant() && channels.is_constant()) return x;
  b.assume_equal(x.dim(-1), channels);
  return b.reshape(x, joined(sizes_of(x, 0, x.rank() - 1), {channels}));
}

Value biased(Builder& b, const Call& call, Value y) {
  return b.to_channels_first(call.has_input(2) ? b.add(y, b.broadcast(call.input(2, 1, 1), y.shape())) : y);
}

Results conv(Builder& b, const Call& call) {
  const auto [x, w, kernel, groups] = conv_operands(b, call);
  const Conv op{sliding_window(call, x, kernel), groups};
  return biased(b, call, b.cast(b.make(op, {with_channels(b, x, w.dim(-1) * groups), w}), x.dtype()));
}

Results conv_transpose(Builder& b, const Call& call) {
  const auto [x, w, kernel, groups] = conv_operands(b, call);
  Window window = stated_window(call, x.rank() - 2);
  const Ints extra = call.integers("output_padding", Ints(kernel.size(), 0));
  expect_count("output_padding", extra.size(), kernel.size());
  Ints output = call.integers("output_shape", {});
  if (output.size() == x.shape().size()) output.erase(output.begin(), output.begin() + 2);
  if (!output.empty()) expect_count("output_shape", output.size(), kernel.size());
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (!output.empty() || pads_to_same(call)) {
      const Dim length = x.dim(axis + 1), stride = window.strides[axis];
      const Dim whole = (length - 1) * stride + span(window, axis, kernel[axis]) + extra[axis];
      const Dim total = whole - (output.empty() ? length * stride : output[axis]);
      window.pad_before[axis] = leading_pad(call, total);
      window.pad_after[axis] = total - window.pad_before[axis];
    }
    window.pad_after[axis] = window.pad_after[axis] - extra[axis];
  }
  return biased(b, call, b.make(ConvTranspose{window, groups}, {with_channels(b, x, w.dim(0)), w}));
}

/// A depthwise convolution that takes what precedes its input, and returns what will precede the next one.
Results causal_conv(Builder& b, const Call& call) {
  const Value x = call.input(0, 3, 3), taps = call.input(1, 3, 3);
  const int64_t channels = fixed_size(taps.dim(0), "the number of channels");
  const Value w = expect_shape(b, "the weights", taps, {channels, 1, taps.dim(2)});
  const int64_t dilation = expect_positive("dilation", call.integer("dilation", 1));
  const Dims state = {x.dim(0), x.dim(1), (w.dim(2) - 1) * dilation};
  expect_sizes(b, "the state's shape", state);
  const Value past =
      call.has_input(3) ? expect_shape(b, "the state", call.input(3), state) : b.full({x.dtype(), state}, 0);
  const Value whole = b.concat({past, x}, 2);
  const Conv op{{{1}, {dilation}, {0}, {0}}, channels};
  const Value y = biased(
      b, call, b.make(op, {with_channels(b, b.to_channels_last(whole), op.groups), b.to_channels_last(w)}));
  const bool activates = call.choice("activation", {"none", "silu", "swish"}) != "none";
  return {activates ? b.apply(Fn::Silu, y) : y, b.slice(whole, 2, x.dim(2), state[2])};
}

/// Rounding the number of windows up is padding by a stride less one, though never by so much that a window
/// would start in the padding.
Dim pad_for_ceil_mode(const Window& window, int axis, Dim length, Dim size) {
  const Dim stated = window.pad_after[axis], stride = window.strides[axis], reach = span(window, axis, size);
  const Dim most = min(stated + stride - 1, reach - 1);
  if (!length.is_constant()) return most;
  const Dim unused = mod(length + window.pad_before[axis] + most - reach, stride);
  return max(most - unused, min(stated, most));
}

struct Pool {
  Value x;
  WindowReduce op;
  /// Without what ceil_mode adds.
  Dims stated_pad_after;
};

Pool pool(Builder& b, const Call& call, ReduceKind kind) {
  const Value x = b.to_channels_last(call.input(0, 3));
  call.attribute("kernel_shape");
  const Ints size = positive_list(call, "kernel_shape", x.rank() - 2);
  const Window stated = sliding_window(call, x, to_dims(size));
  Window window = stated;
  for (int axis = 0; axis < window.rank() && call.flag("ceil_mode") && !pads_to_same(call); ++axis) {
    window.pad_after[axis] = pad_for_ceil_mode(stated, axis, x.dim(axis + 1), size[axis]);
  }
  return {x, {kind, size, window}, stated.pad_after};
}

/// Where in all of `x` each window's first maximum lies. Both have their channels first.
Value peak_positions(Builder& b, Value x, Value peaks, const WindowReduce& op, bool column_major) {
  const int rank = op.window.rank();
  const Dims image = sizes_of(x, 2, x.rank());
  Values coordinates = tap_coordinates(b, op.window, sizes_of(peaks, 2, x.rank()), to_dims(op.size));
  Value inside = b.scalar(DType::Bool, 1), position = b.integer(DType::I64, 0);
  for (int axis = 0; axis < rank; ++axis) {
    const Value clamped = clamp(b, coordinates[axis], 0.0, b.dim_value(image[axis] - 1));
    inside = b.apply(Fn::And, inside, b.apply(Fn::Equal, std::exchange(coordinates[axis], clamped), clamped));
    position = b.add(b.mul(position, b.dim_value(image[axis])), clamped);
  }
  const Value taps = b.gather(x, 2, coordinates), pixels = b.dim_value(product(image));
  Value is_peak = b.apply(Fn::Equal, taps, aligned_to(b, peaks, 0, taps.rank()));
  if (is_float(x.dtype())) is_peak = b.apply(Fn::Or, is_peak, b.apply(Fn::IsNan, taps));
  const Ints kernel_axes = axis_range(x.rank(), taps.rank());
  const Value candidates = b.where(b.apply(Fn::And, inside, is_peak), position, pixels);
  position = remove_axes(b, b.reduce(ReduceKind::Min, candidates, kernel_axes), kernel_axes);
  if (column_major) {
    Value rest = std::exchange(position, b.integer(DType::I64, 0));
    for (int axis = rank - 1; axis >= 0; --axis) {
      const Value size = b.dim_value(image[axis]);
      position = b.add(b.mul(position, size), b.apply(Fn::Mod, rest, size));
      rest = b.div(rest, size);
    }
  }
  const Value planes = b.reshape(positions(b, x.dim(0) * x.dim(1)), joined(sizes_of(x, 0, 2), Dims(rank, 1)));
  return b.add(b.mul(planes, pixels), position);
}

Results max_pool(Builder& b, const Call& call) {
  const Pool max = pool(b, call, ReduceKind::Max);
  const Value peaks = b.to_channels_first(b.make(max.op, {max.x}));
  if (!call.wants_output(1)) return peaks;
  return {peaks, peak_positions(b, call.input(0), peaks, max.op, call.flag("storage_order"))};
}

Results average_pool(Builder& b, const Call& call) {
  const auto [x, op, stated_pad_after] = pool(b, call, ReduceKind::Mean);
  Value y = b.make(op, {x});
  // Mean divides by the whole window. Pooling ones gives the share of each window that should have counted.
  WindowReduce share = op;
  Dims counted = sizes_of(x, 1, x.rank() - 1);
  Window& uncounted = share.window;
  // The standard counts what ceil_mode adds as padding. PyTorch does not, and its exports rely on that, but
  // it has no dilated windows.
  const bool counts_overhang = op.window.dilations != Ints(op.window.rank(), 1);
  for (int axis = 0; axis < uncounted.rank() && call.flag("count_include_pad"); ++axis) {
    const Dim all = uncounted.pad_after[axis],
              after = counts_overhang ? all : min(stated_pad_after[axis], all);
    counted[axis] += uncounted.pad_before[axis] + after;
    uncounted.pad_before[axis] = 0;
    uncounted.pad_after[axis] = uncounted.pad_after[axis] - after;
  }
  const Dims none(counted.size(), 0);
  if (uncounted.pad_before != none || uncounted.pad_after != none) {
    const Value ones = b.full({widened(x.dtype()), joined(joined({1}, counted), {1})}, 1);
    y = b.cast(b.div(widen(b, y), b.make(share, {ones})), x.dtype());
  }
  return b.to_channels_first(y);
}

Results lp_pool(Builder& b, const Call& call) {
  const Pool sum = pool(b, call, ReduceKind::Sum);
  const Value y =
      lp_norm(b, widen(b, sum.x), call.integer("p", 2), [&](Value x) { return b.make(sum.op, {x}); });
  return b.to_channels_first(b.cast(y, sum.x.dtype()));
}

}  // namespace

Importers window_importers() {
  return {
      {"AveragePool", average_pool},
      {"CausalConvWithState", causal_conv},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
  };
}

}  // namespace ferrule::onnx
