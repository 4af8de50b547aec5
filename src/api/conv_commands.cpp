#include "api/conv_commands.hpp"

#include <algorithm>
#include <array>

#include "base/log.hpp"
#include "ops/ops.hpp"

namespace ferrule {
namespace {

/// A Conv or ConvTranspose node, without its graph.
struct Layer {
  std::string name;
  DType dtype;
  Dims input, weights, output;
  Window window;
  int64_t groups;
  bool is_transposed;

  bool has_known_sizes() const { return is_static(input) && is_static(weights) && is_static(output); }
};

std::optional<Layer> layer_of(const Node& node, std::optional<DType> precision) {
  const auto make = [&](const auto& op) {
    const Value x = node.input(0);
    const DType dtype = x.dtype() == DType::F32 ? precision.value_or(DType::F32) : x.dtype();
    return Layer{node.name(),           dtype,     x.shape(), node.input(1).shape(),
                 node.output().shape(), op.window, op.groups, node.is<ConvTranspose>()};
  };
  if (const auto* conv = node.op().as<Conv>()) return make(*conv);
  if (const auto* transposed = node.op().as<ConvTranspose>()) return make(*transposed);
  return std::nullopt;
}

std::string_view command_for(DType dtype) {
  switch (dtype) {
    case DType::F32: return "conv";
    case DType::F16: return "convfp16";
    case DType::BF16: return "convbfp16";
    case DType::I8: return "convint8";
    default: return {};
  }
}

/// The quantities of one axis, in the order of MIOpen's own log.
enum Quantity { Size, Filter, Pad, Stride, Dilation, OutputPad, QuantityCount };

/// Depth goes by its long names, since a shell would act on `-!`, `-#` and `-$`.
constexpr std::array<std::array<std::string_view, 3>, QuantityCount> axis_flags = {{
    {"--in_d", "-H", "-W"},
    {"--fil_d", "-y", "-x"},
    {"--pad_d", "-p", "-q"},
    {"--conv_stride_d", "-u", "-v"},
    {"--dilation_d", "-l", "-j"},
    {"--trans_output_pad_d", "-Y", "-X"},
}};

/// The command pads both sides alike. Uneven padding is said as more input, or as output padding.
std::array<int64_t, QuantityCount> quantities_of(const Layer& layer, int axis, const Bindings& sizes) {
  const Window& window = layer.window;
  const int64_t before = window.pad_before[axis].evaluate(sizes),
                after = window.pad_after[axis].evaluate(sizes);
  const int64_t size = layer.input[axis + 1].evaluate(sizes),
                filter = layer.weights[axis + 1].evaluate(sizes);
  const int64_t stride = window.strides[axis], dilation = window.dilations[axis];
  if (!layer.is_transposed) {
    return {size + std::abs(before - after), filter, std::min(before, after), stride, dilation, 0};
  }
  const int64_t pad = std::max({before, after, int64_t{0}});
  // Output beyond that is reached by no window.
  return {size, filter, pad, stride, dilation, std::min(2 * pad - before - after, pad + stride - 1)};
}

std::string command_line(const Layer& layer, const Bindings& sizes) {
  const int rank = layer.window.rank();
  std::string line = format("ferrule {} -n {} -c {}", command_for(layer.dtype),
                            layer.input[0].evaluate(sizes), layer.input.back().evaluate(sizes));
  for (int quantity = Size; quantity <= (layer.is_transposed ? OutputPad : Dilation); ++quantity) {
    if (quantity == Filter) line += format(" -k {}", layer.output.back().evaluate(sizes));
    for (int axis = 0; axis < rank; ++axis) {
      line += format(" {} {}", axis_flags.at(quantity).at(3 - rank + axis),
                     quantities_of(layer, axis, sizes).at(quantity));
    }
  }
  if (rank != 2) line += format(" --spatial_dim {}", rank);
  return line + format(" --in_layout N{0}C --fil_layout N{0}C --out_layout N{0}C -m {1} -g {2} -F 1 -t 1",
                       std::string_view("DHW").substr(3 - rank), layer.is_transposed ? "trans" : "conv",
                       layer.groups);
}

void log_command(const Layer& layer, const Bindings& sizes) {
  const auto is_empty = [&](const Dims& shape) { return product(shape).evaluate(sizes) == 0; };
  if (command_for(layer.dtype).empty() || layer.window.rank() > 3) {
    log(LogLevel::Warning, "no command runs the {}-D {} convolution {}", layer.window.rank(),
        name_of(layer.dtype), quote(layer.name));
  } else if (!is_empty(layer.input) && !is_empty(layer.weights) && !is_empty(layer.output)) {
    write_log(LogLevel::Info, command_line(layer, sizes));
  }
}

}  // namespace

std::function<void(const Bindings&)> log_conv_commands(const Graph& graph, std::optional<DType> precision) {
  std::vector<Layer> open;
  for (const Node* node : graph.sorted()) {
    const std::optional<Layer> layer = layer_of(*node, precision);
    if (!layer) continue;
    if (layer->has_known_sizes()) {
      log_command(*layer, {});
    } else {
      open.push_back(*layer);
    }
  }
  if (open.empty()) return nullptr;
  return [open = std::move(open)](const Bindings& sizes) {
    const auto is_known = [&](const Dims& shape) { return is_bound(product(shape), sizes); };
    for (const Layer& layer : open) {
      if (is_known(layer.input) && is_known(layer.weights)) log_command(layer, sizes);
    }
  };
}

}  // namespace ferrule
