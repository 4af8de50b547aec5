#include "cli/conv/layer.hpp"

#include <unistd.h>

#include <algorithm>

#include "region/indexing.hpp"
#include "region/region_builder.hpp"

namespace ferrule::cli {
namespace {

/// A second on the quickest GPU, and days for a naive solver.
constexpr double most_operations = 1e15;

struct SettledAxis {
  int64_t output, pad_before, pad_after;
};

int64_t span_of(const ConvAxis& axis) { return (axis.filter - 1) * axis.dilation + 1; }

SettledAxis settle_same(const ConvAxis& axis, bool is_transposed) {
  const int64_t large = is_transposed ? axis.size * axis.stride : axis.size;
  const int64_t small = (large - 1) / axis.stride + 1;
  const int64_t total = std::max<int64_t>((small - 1) * axis.stride + span_of(axis) - large, 0);
  if (is_transposed && axis.output_pad > 0) fail("-z same leaves no room for output padding");
  return {is_transposed ? large : small, total / 2, total - total / 2};
}

SettledAxis settle(const ConvAxis& axis, char name, const ConvOptions& options) {
  if (options.pad_mode == PadMode::Same) return settle_same(axis, options.is_transposed);
  const int64_t pad = options.pad_mode == PadMode::Valid ? 0 : axis.pad, span = span_of(axis);
  if (!options.is_transposed) {
    if (span > axis.size + 2 * pad) {
      fail(
          "the filter spans {1} (--fil_{0}, --dilation_{0}), but the padded input only {2} (--in_{0}, "
          "--pad_{0})",
          name, span, axis.size + 2 * pad);
    }
    return {(axis.size + 2 * pad - span) / axis.stride + 1, pad, pad};
  }
  const int64_t output = (axis.size - 1) * axis.stride + span - 2 * pad + axis.output_pad;
  if (output < 1) fail("--pad_{} {} leaves nothing of the transposed convolution's output", name, pad);
  // Output padding of a whole stride would make room for one more window, unless it only undoes padding.
  const int64_t excess = std::max<int64_t>(axis.output_pad - axis.stride + 1, 0);
  if (excess > pad) {
    fail("--trans_output_pad_{} must be below the stride plus the padding, which is {}", name,
         axis.stride + pad);
  }
  return {output, pad, pad - excess};
}

/// Any order of the letters N, C, and the last `rank` of D, H and W.
View laid_out(DType dtype, const Ints& shape, Operand operand, const ConvOptions& options) {
  constexpr std::array flags = {"--in_layout", "--fil_layout", "--out_layout"};
  const std::string spatial = std::string("DHW").substr(3 - options.rank), axes = "N" + spatial + "C";
  const auto given = options.layouts.find(operand);
  const std::string layout = given == options.layouts.end() ? "NC" + spatial : given->second;
  if (!std::ranges::is_permutation(layout, axes)) {
    fail("{}: {} is not a layout of a {}-D convolution, like NC{} or {}{}",
         flags.at(static_cast<size_t>(operand)), quote(layout), options.rank, spatial, axes,
         layout.find('c') == std::string::npos ? "" : "; Ferrule has no vectorised layouts");
  }
  View view = {.dtype = dtype, .shape = to_dims(shape), .strides = Dims(shape.size())};
  int64_t stride = 1;
  for (auto letter = layout.rbegin(); letter != layout.rend(); ++letter) {
    const size_t axis = axes.find(*letter);
    view.strides[axis] = shape[axis] == 1 ? 0 : stride;
    if (__builtin_mul_overflow(stride, shape[axis], &stride)) {
      fail("a tensor of {} has too many elements", to_string(shape));
    }
  }
  return view;
}

/// The bias is input 2.
Region biased_epilogue(DType operands, const View& result) {
  const Dims point = point_in(result.shape);
  const DType wide = accumulator_type(operands, result.dtype);
  RegionBuilder builder;
  const int sum = builder.add({.code = Code::Result, .dtype = wide});
  const int bias = builder.convert(builder.load(result.dtype, 2, point.back(), {}), wide);
  builder.store(result.dtype, 0, dot(point, result.strides), builder.apply(Fn::Add, {sum, bias}));
  return {.outer = variables_among(point), .body = builder.take_body()};
}

}  // namespace

ConvLayer::ConvLayer(const ConvOptions& options, bool fast_math)
    : conv_{.groups = options.groups},
      is_transposed_(options.is_transposed),
      has_bias_(options.has_bias),
      fast_math_(fast_math) {
  const int64_t in_channels = options.in_channels, out_channels = options.out_channels;
  if (in_channels % options.groups != 0 || out_channels % options.groups != 0) {
    fail("--group_count {} must divide both the {} input and the {} output channels", options.groups,
         in_channels, out_channels);
  }
  Ints input = {options.batch}, output = input, weights = {is_transposed_ ? in_channels : out_channels};
  for (int i = 3 - options.rank; i < 3; ++i) {
    const ConvAxis& axis = options.axes.at(i);
    const SettledAxis settled = settle(axis, "dhw"[i], options);
    input.push_back(axis.size);
    weights.push_back(axis.filter);
    output.push_back(settled.output);
    conv_.window.strides.push_back(axis.stride);
    conv_.window.dilations.push_back(axis.dilation);
    conv_.window.pad_before.emplace_back(settled.pad_before);
    conv_.window.pad_after.emplace_back(settled.pad_after);
  }
  input.push_back(in_channels);
  weights.push_back((is_transposed_ ? out_channels : in_channels) / options.groups);
  output.push_back(out_channels);

  const DType result = options.dtype == DType::I8 ? DType::I32 : options.dtype;
  views_ = {laid_out(options.dtype, input, Operand::Input, options),
            laid_out(options.dtype, weights, Operand::Weights, options),
            laid_out(result, output, Operand::Output, options), View::dense({result, {out_channels}})};
  check_size();
}

void ConvLayer::check_size() const {
  const Problem forward = problem(Direction::Forward);
  // The host keeps a copy of each tensor beside the device's.
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 2;
  if (byte_count(forward) > memory) {
    fail("the tensors take {:.3g} GB, and the limit is half of this machine's memory, {:.3g} GB",
         byte_count(forward) / 1e9, memory / 1e9);
  }
  if (operation_count(forward) > most_operations) {
    fail("the convolution takes {:.3g} operations, and the limit is {:g}", operation_count(forward),
         most_operations);
  }
}

int64_t ConvLayer::bytes(Operand operand) const {
  return byte_size(view(operand).dtype, product(view(operand).shape).value());
}

Problem ConvLayer::problem(Direction direction) const {
  const DType operands = view(Operand::Weights).dtype;
  const auto epilogue = has_bias_ && direction == Direction::Forward ? biased_epilogue : plain_epilogue;
  ConvProblem work = {view(Operand::Input),
                      view(Operand::Weights),
                      view(Operand::Output),
                      conv_,
                      epilogue(operands, view(result(direction))),
                      direction};
  if (is_transposed_) {
    std::swap(work.x, work.y);
    if (direction == Direction::Forward) work.direction = Direction::BackwardData;
    if (direction == Direction::BackwardData) work.direction = Direction::Forward;
  }
  return {std::move(work), fast_math_};
}

std::vector<Operand> ConvLayer::inputs(Direction direction) const {
  using enum Operand;
  if (direction == Direction::BackwardData) return {Output, Weights};
  if (direction == Direction::BackwardWeights) {
    return is_transposed_ ? std::vector{Input, Output} : std::vector{Output, Input};
  }
  return has_bias_ ? std::vector{Input, Weights, Bias} : std::vector{Input, Weights};
}

Operand ConvLayer::result(Direction direction) {
  constexpr std::array results = {Operand::Output, Operand::Input, Operand::Weights};
  return results.at(static_cast<size_t>(direction));
}

}  // namespace ferrule::cli
