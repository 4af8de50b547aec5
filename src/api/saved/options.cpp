// The numbers of fields and choices are in users' files, and never change.
#include "api/saved/options.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "api/saved/message.hpp"
#include "base/settings.hpp"

namespace ferrule::saved {
namespace {

enum OptionField : uint32_t {
  ModelFormat = 1,
  TargetChoice,
  Precision,
  NarrowIo,
  FastMath,
  Threads,
  ExhaustiveTune,
  InputShape,
  DimParam,
  OpenRange,
  TfOutput,
  TfLayout,
  Batch,
  Contractions,
  Weights,
  GroupSize,
  // Without it, a release that does not read the calibration would run the program uncalibrated.
  IsCalibrated,
};
enum CalibrationField : uint32_t { NodeRange = 1, WideNode };
enum RangeField : uint32_t { NodeName = 1, Low, High };
enum SizeField : uint32_t { Least = 1, Most, Symbol };
enum NamedField : uint32_t { Name = 1, Size };

constexpr std::array formats = {Source::Format::Onnx, Source::Format::TensorFlow};
constexpr std::array targets = {TargetKind::Best, TargetKind::Ref, TargetKind::Cpu, TargetKind::Gpu,
                                TargetKind::Emulated};
constexpr std::array<std::optional<DType>, 3> precisions = {std::nullopt, DType::F16, DType::BF16};
constexpr std::array<std::optional<DType>, 3> contraction_types = {std::nullopt, DType::I8, DType::F8E4M3FN};
constexpr std::array<std::optional<DType>, 3> weight_types = {std::nullopt, DType::I4, DType::I8};
constexpr std::array<std::optional<bool>, 3> channels_first = {std::nullopt, false, true};
constexpr int64_t most_threads = 1 << 16;

int64_t code_of(const auto& value, const auto& values) {
  const auto found = std::ranges::find(values, value);
  FERRULE_ASSERT(found != values.end());
  return found - values.begin();
}

MessageWriter encode_range(Interval range) {
  return MessageWriter().number(Least, range.min).number(Most, range.max);
}

MessageWriter encode_sizes(const std::string& name, const Dims& sizes) {
  MessageWriter message;
  message.text(Name, name);
  for (const Dim size : sizes) {
    if (!size.is_constant() && !size.is_symbol())
      fail("{} has the size {}, and a formula cannot be saved", quote(name), to_string(size));
    MessageWriter encoded = encode_range(size.bounds());
    message.message(Size, size.is_symbol() ? encoded.text(Symbol, size.symbol_name()) : encoded);
  }
  return message;
}

Interval decode_range(const Message& size) {
  const Interval range = {size.number(Least), size.number(Most)};
  if (range.min < 0 || range.max < range.min) fail_damaged("a size in it is out of range");
  return range;
}

Dim decode_size(std::string_view bytes) {
  const Message size(bytes, Symbol);
  const Interval range = decode_range(size);
  return size.has_text(Symbol) ? Dim::symbol(size.text(Symbol), range) : range.min;
}

Calibration decode_calibration(std::string_view bytes) {
  const Message message(bytes, WideNode);
  Calibration calibration;
  for (const std::string_view entry : message.texts(NodeRange)) {
    const Message range(entry, High);
    const auto end = [&](RangeField field) {
      return std::bit_cast<float>(static_cast<uint32_t>(range.number(field)));
    };
    if (!std::isfinite(end(Low)) || !std::isfinite(end(High)) || end(Low) > 0 || end(High) < 0)
      fail_damaged("a range in its calibration is not one");
    calibration.ranges[std::string(range.text(NodeName))] = {end(Low), end(High)};
  }
  for (const std::string_view name : message.texts(WideNode)) calibration.wide.emplace(name);
  return calibration;
}

}  // namespace

std::string encode_calibration(const Calibration& calibration) {
  MessageWriter message;
  for (const auto& [name, range] : calibration.ranges) {
    message.message(NodeRange, MessageWriter()
                                   .text(NodeName, name)
                                   .number(Low, std::bit_cast<uint32_t>(range.low))
                                   .number(High, std::bit_cast<uint32_t>(range.high)));
  }
  for (const std::string& name : calibration.wide) message.text(WideNode, name);
  return message.bytes();
}

std::string encode_options(const Source& source) {
  const CompileOptions& compile = source.compile;
  MessageWriter message;
  message.number(ModelFormat, code_of(source.format, formats))
      .number(TargetChoice, code_of(compile.target, targets))
      .number(Precision, code_of(compile.precision, precisions))
      .number(NarrowIo, int{compile.narrow_io})
      .number(FastMath, int{compile.fast_math})
      .number(Threads, compile.threads)
      .number(ExhaustiveTune, int{compile.exhaustive_tune})
      .message(OpenRange, encode_range(source.import.open_dims))
      .number(TfLayout, code_of(source.tf.channels_first, channels_first));
  for (const auto& [name, shape] : source.import.input_shapes)
    message.message(InputShape, encode_sizes(name, shape));
  for (const auto& [name, size] : source.import.dim_params)
    message.message(DimParam, encode_sizes(name, {size}));
  for (const std::string& output : source.tf.outputs) message.text(TfOutput, output);
  if (source.batch) message.number(Batch, *source.batch);
  const auto& [contractions, weights, group_size] = compile.low_precision;
  if (contractions) message.number(Contractions, code_of(contractions, contraction_types));
  if (weights) message.number(Weights, code_of(weights, weight_types)).number(GroupSize, group_size);
  if (compile.calibration != Calibration()) message.number(IsCalibrated, 1);
  return message.bytes();
}

void decode_options(std::string_view bytes, std::string_view calibration, Source& source) {
  const Message message(bytes, IsCalibrated);
  const int64_t threads = message.number(Threads);
  if (threads < 0 || threads > most_threads) fail_damaged("its number of threads is out of range");
  source.format = message.choice(ModelFormat, formats);
  source.compile = {.target = message.choice(TargetChoice, targets),
                    .precision = message.choice(Precision, precisions),
                    .narrow_io = message.number(NarrowIo) != 0,
                    .fast_math = message.number(FastMath) != 0,
                    .threads = static_cast<int>(threads),
                    .exhaustive_tune = message.number(ExhaustiveTune) != 0};
  LowPrecision& low = source.compile.low_precision;
  low = {message.choice(Contractions, contraction_types), message.choice(Weights, weight_types)};
  if (low.weights) low.group_size = checked_group_size(message.number(GroupSize));
  if (message.number(IsCalibrated) != 0) source.compile.calibration = decode_calibration(calibration);
  // A program for a GPU still runs where there is none.
  if (source.compile.target == TargetKind::Gpu && !is_enabled(Setting::GpuEmulate))
    source.compile.target = TargetKind::Best;

  source.import.open_dims = decode_range({message.text(OpenRange), Most});
  for (const std::string_view entry : message.texts(InputShape)) {
    const Message named(entry, Size);
    Dims& shape = source.import.input_shapes[std::string(named.text(Name))];
    for (const std::string_view size : named.texts(Size)) shape.push_back(decode_size(size));
  }
  for (const std::string_view entry : message.texts(DimParam)) {
    const Message named(entry, Size);
    source.import.dim_params[std::string(named.text(Name))] = decode_size(named.text(Size));
  }
  for (const std::string_view output : message.texts(TfOutput)) source.tf.outputs.emplace_back(output);
  if (message.number(Batch) > 0) source.batch = message.number(Batch);
  source.tf.channels_first = message.choice(TfLayout, channels_first);
}

}  // namespace ferrule::saved
