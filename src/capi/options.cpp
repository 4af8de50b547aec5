#include "capi/options.hpp"

#include <algorithm>
#include <array>

#include "capi/copy.hpp"
#include "capi/status.hpp"
#include "capi/tensor.hpp"

using namespace ferrule;
using namespace ferrule::capi;

namespace {

constexpr int32_t most_threads = 1024;

Interval checked_range(int64_t min, int64_t max) {
  if (min < 0 || min > max) fail("{} to {} is not a range of sizes", min, max);
  return {min, max};
}

/// Makes the symbols of the shape options, and sees to it that a name has one range.
class Symbols {
 public:
  Dim size(const std::string& name, Interval range) {
    if (const Interval known = ranges_.emplace(name, range).first->second; known != range) {
      fail("dimension {} is given both as {} to {} and as {} to {}", quote(name), known.min, known.max,
           range.min, range.max);
    }
    return range.min == range.max ? Dim(range.min) : Dim::symbol(name, range);
  }

  /// An axis with no name takes the model's, so that it stays one with that of other inputs, if it can.
  Dim size(const ferrule_options::Axis& axis, std::optional<Dim> declared, const std::string& place) {
    if (!axis.name.empty()) return size(axis.name, axis.range);
    if (!declared || !declared->is_symbol()) return size(place, axis.range);
    const auto known = ranges_.find(declared->symbol_name());
    const bool clashes = known != ranges_.end() && known->second != axis.range;
    return size(clashes ? place : declared->symbol_name(), axis.range);
  }

 private:
  std::map<std::string, Interval> ranges_;
};

ferrule_status set(ferrule_options* options, const std::function<void(ferrule_options&)>& change) {
  return guarded([&] { change(required(options, "options")); });
}

}  // namespace

TargetKind capi::target_kind(ferrule_target target) {
  switch (target) {
    case FERRULE_TARGET_BEST: return TargetKind::Best;
    case FERRULE_TARGET_CPU: return TargetKind::Cpu;
    case FERRULE_TARGET_GPU: return TargetKind::Gpu;
    case FERRULE_TARGET_REF: return TargetKind::Ref;
    default: fail("{} is not a ferrule_target", target);
  }
}

const ferrule_options& capi::options_at(const ferrule_options* options) {
  static const ferrule_options defaults;
  return options != nullptr ? *options : defaults;
}

void ferrule_options::apply(CompileOptions& options) const {
  options.target = target.value_or(options.target);
  const auto take = [](std::optional<DType>& field, std::optional<ferrule_dtype> code) {
    if (code) field = *code == FERRULE_NONE ? std::nullopt : std::optional(dtype_of(*code));
  };
  take(options.precision, precision);
  take(options.low_precision.contractions, contractions);
  take(options.low_precision.weights, weights);
  if (group_size > 0) options.low_precision.group_size = group_size;
  options.narrow_io = narrow_io.value_or(options.narrow_io);
  options.fast_math = fast_math.value_or(options.fast_math);
  options.exhaustive_tune = exhaustive_tune.value_or(options.exhaustive_tune);
  options.threads = threads.value_or(options.threads);
  if (options.narrow_io && !options.precision) fail("narrow inputs and outputs need a precision");
}

void ferrule_options::apply(Source& source) const {
  apply(source.compile);
  if (note) source.note = *note;
  if (source.format != Source::Format::TensorFlow && (channels_first || !tf_outputs.empty()))
    fail("{}: it is no TensorFlow graph, but the options are for one", source.files.name());
  if (channels_first) source.tf.channels_first = channels_first;
  if (!tf_outputs.empty()) source.tf.outputs = tf_outputs;

  if (input_shapes.empty() && dims.empty() && !default_dim) return;
  source.import = {.open_dims = default_dim.value_or(onnx::ImportOptions().open_dims)};
  Symbols symbols;
  for (const auto& [name, range] : dims) source.import.dim_params[name] = symbols.size(name, range);
  if (input_shapes.empty()) return;
  const std::vector<Declared> inputs = source.inputs();
  for (const auto& [name, axes] : input_shapes) {
    // The importer refuses an unknown name or a wrong rank.
    const auto input = std::ranges::find(inputs, name, &Declared::name);
    const bool is_declared = input != inputs.end() && input->type.shape.size() == axes.size();
    Dims& shape = source.import.input_shapes[name];
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      shape.push_back(symbols.size(axes[axis],
                                   is_declared ? std::optional(input->type.shape[axis]) : std::nullopt,
                                   ferrule::format("{}_dim{}", name, axis)));
    }
  }
}

CalibrationRequest ferrule_options::calibration_request() const {
  CalibrationRequest request = calibration;
  if (!calibration_folder.empty())
    std::ranges::move(samples_in(calibration_folder), std::back_inserter(request.samples));
  return request;
}

ferrule_status ferrule_options_create(ferrule_options** options) {
  return guarded([&] {
    ferrule_options*& result = required(options, "options");
    result = new ferrule_options;
  });
}

void ferrule_options_free(ferrule_options* options) { delete options; }

ferrule_status ferrule_options_set_format(ferrule_options* options, ferrule_format format) {
  return set(options, [&](ferrule_options& o) {
    if (format < FERRULE_FORMAT_ANY || format > FERRULE_FORMAT_SAVED)
      fail("{} is not a ferrule_format", format);
    o.format = format;
  });
}

ferrule_status ferrule_options_set_target(ferrule_options* options, ferrule_target target) {
  return set(options, [&](ferrule_options& o) { o.target = target_kind(target); });
}

ferrule_status ferrule_options_set_precision(ferrule_options* options, ferrule_dtype precision) {
  return set(options, [&](ferrule_options& o) {
    if (precision != FERRULE_NONE && precision != FERRULE_F16 && precision != FERRULE_BF16)
      fail("the precision must be f16 or bf16, not {}", name_of(dtype_of(precision)));
    o.precision = precision;
  });
}

ferrule_status ferrule_options_set_narrow_io(ferrule_options* options, int on) {
  return set(options, [&](ferrule_options& o) { o.narrow_io = on != 0; });
}

ferrule_status ferrule_options_set_fast_math(ferrule_options* options, int on) {
  return set(options, [&](ferrule_options& o) { o.fast_math = on != 0; });
}

ferrule_status ferrule_options_set_exhaustive_tune(ferrule_options* options, int on) {
  return set(options, [&](ferrule_options& o) { o.exhaustive_tune = on != 0; });
}

ferrule_status ferrule_options_set_threads(ferrule_options* options, int32_t threads) {
  return set(options, [&](ferrule_options& o) {
    if (threads < 0 || threads > most_threads) fail("threads must be 0 to {}, not {}", most_threads, threads);
    o.threads = threads;
  });
}

ferrule_status ferrule_options_set_quantization(ferrule_options* options, ferrule_dtype dtype) {
  return set(options, [&](ferrule_options& o) {
    if (dtype != FERRULE_NONE && dtype != FERRULE_I8 && dtype != FERRULE_F8E4M3FN)
      fail("the quantisation must be i8 or f8e4m3fn, not {}", name_of(dtype_of(dtype)));
    o.contractions = dtype;
  });
}

ferrule_status ferrule_options_set_weight_quantization(ferrule_options* options, ferrule_dtype dtype,
                                                       int64_t group_size) {
  return set(options, [&](ferrule_options& o) {
    if (dtype != FERRULE_NONE && dtype != FERRULE_I4 && dtype != FERRULE_I8)
      fail("quantised weights must be i4 or i8, not {}", name_of(dtype_of(dtype)));
    o.group_size = group_size == 0 ? 0 : checked_group_size(group_size);
    o.weights = dtype;
  });
}

ferrule_status ferrule_options_add_calibration_sample(ferrule_options* options, const char* const* names,
                                                      const ferrule_tensor* inputs, size_t count) {
  return set(options, [&](ferrule_options& o) {
    required_array(names, count, "names"), required_array(inputs, count, "inputs");
    Sample sample = {ferrule::format("calibration sample {}", o.calibration.samples.size())};
    for (size_t i = 0; i < count; ++i) {
      const auto read = [tensor = host_copy(view_of(inputs[i]))] { return tensor; };
      if (!sample.tensors.emplace(required_text(names[i], "a name"), read).second)
        fail("{} is given twice", quote(names[i]));
    }
    o.calibration.samples.push_back(std::move(sample));
  });
}

ferrule_status ferrule_options_set_calibration_folder(ferrule_options* options, const char* path) {
  return set(options, [&](ferrule_options& o) {
    if (required_text(path, "path").empty()) fail("the calibration folder's path is empty");
    o.calibration_folder = path;
  });
}

ferrule_status ferrule_options_set_calibration_method(ferrule_options* options,
                                                      ferrule_calibration_method method) {
  return set(options, [&](ferrule_options& o) {
    constexpr std::array methods = {RangeMethod::Max, RangeMethod::Percentile, RangeMethod::LeastError};
    if (method < 0 || method >= std::ssize(methods)) fail("{} is not a ferrule_calibration_method", method);
    o.calibration.method = methods[method];
  });
}

ferrule_status ferrule_options_set_input_shape(ferrule_options* options, const char* input,
                                               const ferrule_dim* dims, int32_t rank) {
  return set(options, [&](ferrule_options& o) {
    std::vector<ferrule_options::Axis> axes;
    for (const auto& [min, max, name] : required_array(dims, checked_rank(rank), "dims"))
      axes.push_back({checked_range(min, max), name != nullptr ? name : ""});
    const std::string name = required_text(input, "input");
    o.input_shapes[name] = std::move(axes);
  });
}

ferrule_status ferrule_options_set_dim(ferrule_options* options, const char* name, int64_t min, int64_t max) {
  return set(options, [&](ferrule_options& o) {
    o.dims.insert_or_assign(required_text(name, "name"), checked_range(min, max));
  });
}

ferrule_status ferrule_options_set_default_dim(ferrule_options* options, int64_t min, int64_t max) {
  return set(options, [&](ferrule_options& o) { o.default_dim = checked_range(min, max); });
}

ferrule_status ferrule_options_set_data_folder(ferrule_options* options, const char* path) {
  return set(options, [&](ferrule_options& o) { o.data_folder = required_text(path, "path"); });
}

ferrule_status ferrule_options_add_tf_output(ferrule_options* options, const char* name) {
  return set(options, [&](ferrule_options& o) { o.tf_outputs.push_back(required_text(name, "name")); });
}

ferrule_status ferrule_options_set_tf_channels_first(ferrule_options* options, int on) {
  return set(options, [&](ferrule_options& o) { o.channels_first = on != 0; });
}

ferrule_status ferrule_options_set_note(ferrule_options* options, const char* note) {
  return set(options, [&](ferrule_options& o) { o.note = required_text(note, "note"); });
}
