// Convolutions and pools. ONNX puts the channels first and our operators put them last, so each is wrapped in
// transposes, which the layout pass cancels.
#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {
namespace {

Ints positive_list(const Call& call, std::string_view name, size_t rank) {
  Ints values = call.integers(name, {});
  if (values.empty()) values.assign(rank, 1);
  expect_count(name, values.size(), rank);
  for (int64_t value : values) expect_positive(format("an element of {}", name), value);
  return values;
}

std::string_view auto_pad(const Call& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

bool pads_to_same(const Call& call) { return auto_pad(call).starts_with("SAME"); }

/// The part of an automatic padding that goes before the data.
Dim leading_pad(const Call& call, Dim total) {
  return auto_pad(call) == "SAME_UPPER" ? floor_div(max(total, 0), 2) : ceil_div(max(total, 0), 2);
}

Dim span(const Window& window, int axis, Dim size) { return (size - 1) * window.dilations[axis] + 1; }

Window stated_window(const Call& call, int rank) {
  Ints pads = call.integers("pads", {});
  if (pads.empty() || auto_pad(call) != "NOTSET") pads.assign(2 * static_cast<size_t>(rank), 0);
  expect_count("pads", pads.size(), 2 * static_cast<size_t>(rank));
  return {positive_list(call, "strides", rank), positive_list(call, "dilations", rank),
          Dims(pads.begin(), pads.begin() + rank), Dims(pads.begin() + rank, pads.end())};
}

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
  return {b.to_channels_last(x), b.to_channels_last(w), kernel,
          expect_positive("group", call.integer("group", 1))};
}

/// `x` with an open number of channels fixed to what the weights expect.
Value with_channels(Builder& b, Value x, Dim channels) {
  return x.dim(-1).is_constant() ? x : b.reshape(x, joined(sizes_of(x, 0, x.rank() - 1), {channels}));
}

Value biased(Builder& b, const Call& call, Value y) {
  return b.to_channels_first(call.has_input(2) ? b.add(y, b.broadcast(call.input(2, 1, 1), y.shape())) : y);
}

Results conv(Builder& b, const Call& call) {
  const auto [x, w, kernel, groups] = conv_operands(b, call);
  const Conv op{sliding_window(call, x, kernel), groups};
  return biased(b, call, b.make(op, {with_channels(b, x, w.dim(-1) * groups), w}));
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

Results max_pool(Builder& b, const Call& call) {
  const Pool max = pool(b, call, ReduceKind::Max);
  return b.to_channels_first(b.make(max.op, {max.x}));
}

Results average_pool(Builder& b, const Call& call) {
  const auto [x, op, stated_pad_after] = pool(b, call, ReduceKind::Mean);
  Value y = b.make(op, {x});
  // Mean divides by the whole window. Pooling ones gives the share of each window that should have counted.
  WindowReduce share = op;
  Dims counted = sizes_of(x, 1, x.rank() - 1);
  Window& uncounted = share.window;
  for (int axis = 0; axis < uncounted.rank() && call.flag("count_include_pad"); ++axis) {
    const Dim after = min(stated_pad_after[axis], uncounted.pad_after[axis]);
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
      {"AveragePool", average_pool}, {"Conv", conv},        {"ConvTranspose", conv_transpose},
      {"LpPool", lp_pool},           {"MaxPool", max_pool},
  };
}

}  // namespace ferrule::onnx
