// Operators on images, whose channels come first or last as the node's data_format says.
#include "import/tf/operators/table.hpp"

namespace ferrule::tf {
namespace {

using onnx::expect_count;
using Attributes = std::vector<AttributeProto>;

/// Applies an ONNX operator, which wants the channels first, to the node's first input and `others`.
Value on_image(Builder& b, const Call& call, std::string_view onnx_name, Values others,
               const Attributes& attributes) {
  const Value x = call.input(0, 3);
  others.insert(others.begin(), has_channels_first(call) ? x : b.to_channels_first(x));
  const Value y = as_onnx(b, call, onnx_name, others, attributes)[0];
  return has_channels_first(call) ? y : b.to_channels_last(y);
}

int64_t channel_axis(const Call& call, int rank) { return has_channels_first(call) ? 1 : rank - 1; }

/// The spatial part of a list with an element for each axis of an image, which is `neutral` for the others.
Ints spatial_part(const Call& call, std::string_view name, Ints all, int rank, int64_t neutral) {
  expect_count(name, all.size(), rank);
  const int64_t channels = channel_axis(call, rank);
  if (all[0] != neutral || all[channels] != neutral)
    fail("{} along the batch or the channels is not supported", name);
  all.erase(all.begin() + channels);
  all.erase(all.begin());
  return all;
}

Ints spatial_list(const Call& call, std::string_view name, int rank) {
  return spatial_part(call, name, call.integers(name, Ints(rank, 1)), rank, 1);
}

std::string_view padding(const Call& call) { return call.choice("padding", {"VALID", "SAME", "EXPLICIT"}); }

/// Those before the data if `side` is 0, and those after it if 1.
Ints explicit_pads(const Call& call, int rank, int side) {
  Ints pads(rank, 0);
  if (padding(call) == "EXPLICIT") {
    const Ints pairs = call.integers("explicit_paddings", {});
    expect_count("explicit_paddings", pairs.size(), 2 * pads.size());
    for (int axis = 0; axis < rank; ++axis) pads[axis] = pairs[2 * axis + side];
  }
  return spatial_part(call, "padding", pads, rank, 0);
}

/// The node's window in ONNX's words, and one attribute more.
Attributes window_with(const Call& call, AttributeProto extra) {
  const int rank = call.input(0, 3).rank();
  Ints pads = explicit_pads(call, rank, 0);
  for (const int64_t amount : explicit_pads(call, rank, 1)) pads.push_back(amount);
  return {integers("strides", spatial_list(call, "strides", rank)),
          integers("dilations", spatial_list(call, "dilations", rank)),
          padding(call) == "SAME" ? text("auto_pad", "SAME_UPPER") : integers("pads", pads),
          std::move(extra)};
}

/// For a filter of [spatial..., inputs of a group, outputs].
Value convolve(Builder& b, const Call& call, Value filter) {
  const int rank = filter.rank();
  const Dim channels = call.input(0, rank, rank).dim(channel_axis(call, rank));
  const int64_t groups = floor_div(channels, filter.dim(-2)).constant().value_or(1);
  Ints perm = {rank - 1, rank - 2};
  for (int axis = 0; axis < rank - 2; ++axis) perm.push_back(axis);
  return on_image(b, call, "Conv", {b.transpose(filter, perm)},
                  window_with(call, integers("group", {std::max<int64_t>(groups, 1)})));
}

Results conv(Builder& b, const Call& call) { return convolve(b, call, call.input(1, 4, 5)); }

Results depthwise_conv(Builder& b, const Call& call) {
  const Value filter = call.input(1, 4, 4);
  const Dims& shape = call.input(0, 4, 4).shape();
  if (known_ne(shape[channel_axis(call, 4)], filter.dim(2))) {
    fail("the filter {} does not fit the channels of {}", to_string(filter.shape()), to_string(shape));
  }
  return convolve(b, call,
                  b.reshape(filter, {filter.dim(0), filter.dim(1), 1, filter.dim(2) * filter.dim(3)}));
}

/// The transposed convolution. Its attributes are those of the convolution that has an input of the given
/// size.
Results conv_backprop_input(Builder& b, const Call& call) {
  const Value filter = call.input(1, 4, 4), given = call.input(2, 4, 4);
  const Value x = has_channels_first(call) ? b.to_channels_last(given) : given;
  Dims sizes = call.known_sizes(0);
  if (sizes.size() == 4) sizes = permuted(sizes, has_channels_first(call) ? Ints{2, 3} : Ints{1, 2});
  expect_count("input_sizes", sizes.size(), 2);
  Window window{spatial_list(call, "strides", 4), spatial_list(call, "dilations", 4),
                to_dims(explicit_pads(call, 4, 0))};
  for (int axis = 0; axis < 2; ++axis) {
    const Dim whole =
        (x.dim(axis + 1) - 1) * window.strides[axis] + (filter.dim(axis) - 1) * window.dilations[axis] + 1;
    if (padding(call) == "SAME") window.pad_before[axis] = floor_div(max(whole - sizes[axis], 0), 2);
    window.pad_after.push_back(whole - sizes[axis] - window.pad_before[axis]);
  }
  const Value y = b.make(ConvTranspose{window}, {x, b.transpose(filter, {3, 0, 1, 2})});
  return has_channels_first(call) ? b.to_channels_first(y) : y;
}

Results pool(Builder& b, const Call& call) {
  const Ints size = spatial_list(call, "ksize", call.input(0, 3).rank());
  return on_image(b, call, call.node.op_type.starts_with("Max") ? "MaxPool" : "AveragePool", {},
                  window_with(call, integers("kernel_shape", size)));
}

/// Input `i`, a vector, laid along the channels of the first.
Value by_channel(Builder& b, const Call& call, size_t i) {
  const int rank = call.input(0, 2).rank();
  return onnx::aligned_to(b, call.input(i, 1, 1), channel_axis(call, rank), rank);
}

Results bias_add(Builder& b, const Call& call) {
  return b.add(call.input(0), b.broadcast(by_channel(b, call, 1), call.input(0).shape()));
}

/// In training mode, the form in which layer norm is frozen, it takes the statistics of its input.
Results batch_norm(Builder& b, const Call& call) {
  const Value x = call.input(0, 2);
  const auto parameter = [&](size_t i) { return by_channel(b, call, i); };
  const auto scaled_and_shifted = [&](Value y, Value scale, Value shift) {
    const Value product = b.mul(y, b.broadcast(b.cast(scale, x.dtype()), x.shape()));
    return b.add(product, b.broadcast(b.cast(shift, x.dtype()), x.shape()));
  };
  const double epsilon = call.real("epsilon", 1e-4F);
  const Value gamma = parameter(1), beta = parameter(2);
  if (call.flag("is_training", true)) {
    Ints axes = identity_permutation(x.rank());
    std::erase(axes, channel_axis(call, x.rank()));
    return scaled_and_shifted(b.make(Normalize{axes, epsilon}, {x}), gamma, beta);
  }
  const Value scale = b.mul(gamma, b.apply(Fn::Rsqrt, b.add(parameter(4), epsilon)));
  return scaled_and_shifted(x, scale, b.sub(beta, b.mul(parameter(3), scale)));
}

Results rearrange_blocks(Builder& b, const Call& call) {
  return on_image(b, call, call.node.op_type, {}, {integers("blocksize", {call.integer("block_size")})});
}

Value resize(Builder& b, const Call& call, Value x, std::string_view mode) {
  const std::string_view coordinates = call.flag("align_corners")        ? "align_corners"
                                       : call.flag("half_pixel_centers") ? "half_pixel"
                                                                         : "asymmetric";
  return as_onnx(
      b, call, "Resize", {x, Value(), Value(), call.input(1)},
      {integers("axes", {1, 2}), text("mode", mode), text("coordinate_transformation_mode", coordinates),
       text("nearest_mode", coordinates == "asymmetric" ? "floor" : "round_prefer_ceil")})[0];
}

Results resize_bilinear(Builder& b, const Call& call) {
  return resize(b, call, b.cast(call.input(0, 4, 4), DType::F32), "linear");
}

Results resize_nearest(Builder& b, const Call& call) {
  return resize(b, call, call.input(0, 4, 4), "nearest");
}

}  // namespace

Importers layer_importers() {
  return {
      {"AvgPool", pool},
      {"AvgPool3D", pool},
      {"BiasAdd", bias_add},
      {"Conv2D", conv},
      {"Conv2DBackpropInput", conv_backprop_input},
      {"Conv3D", conv},
      {"DepthToSpace", rearrange_blocks},
      {"DepthwiseConv2dNative", depthwise_conv},
      {"FusedBatchNorm", batch_norm},
      {"FusedBatchNormV2", batch_norm},
      {"FusedBatchNormV3", batch_norm},
      {"MaxPool", pool},
      {"MaxPool3D", pool},
      {"ResizeBilinear", resize_bilinear},
      {"ResizeNearestNeighbor", resize_nearest},
      {"SpaceToDepth", rearrange_blocks},
  };
}

}  // namespace ferrule::tf
