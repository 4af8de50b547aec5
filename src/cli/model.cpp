#include "cli/model.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "api/calibration/calibrate.hpp"
#include "api/generated_inputs.hpp"
#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/npy.hpp"
#include "base/stopwatch.hpp"
#include "cli/builtin_model.hpp"
#include "cli/cache_in_place.hpp"
#include "cli/excerpt.hpp"
#include "cli/graph_edits.hpp"
#include "cli/saved_argument.hpp"
#include "cli/saved_options.hpp"
#include "import/onnx/skip_unknown.hpp"
#include "passes/pipeline.hpp"

namespace ferrule::cli {
namespace {

const std::string& model_path(const Options& options) { return options.operands.at(0); }

Source named_source(const Options& options) {
  if (options.builtin_model && !options.operands.empty())
    fail("--test takes the place of a model, but {} is given too", quote(options.operands[0]));
  if (options.builtin_model) return Source::from_bytes(builtin_model());
  if (options.force_onnx) return Source::from_file(model_path(options), Source::Format::Onnx);
  if (options.force_tf) return Source::from_file(model_path(options), Source::Format::TensorFlow);
  return Source::from_file(model_path(options));
}

std::string numpy_name(DType dtype) {
  if (dtype == DType::Bool) return "bool";
  return format("{}{}",
                is_float(dtype)            ? "float"
                : is_signed_integer(dtype) ? "int"
                                           : "uint",
                bit_width(dtype));
}

/// NumPy lacks some types, and --narrow-io should not need other files than a run without it.
bool stands_for(DType stored, DType declared, const CompileOptions& options) {
  if (stored == numpy_type(declared)) return true;
  return options.narrow_io && is_float(declared) && (stored == DType::F32 || stored == options.precision);
}

/// A cast would wrap such a value, or turn it into another kind.
void check_range(const std::string& name, DType dtype, const Tensor& tensor) {
  const std::vector<double> given = tensor.to_reals(), held = tensor.cast(dtype).to_reals();
  for (size_t i = 0; i < given.size(); ++i) {
    const bool rounds = is_float(dtype) && std::abs(given[i]) <= largest_finite(dtype);
    if (given[i] == held[i] || rounds || (std::isnan(given[i]) && std::isnan(held[i]))) continue;
    fail<InputMismatch>("input {} is {}, which cannot hold {}", quote(name), name_of(dtype), given[i]);
  }
}

NamedTensors read_given_inputs(const DeclaredInputs& inputs, const Options& options) {
  NamedTensors given;
  for (const auto& [key, path] : options.input_files) {
    if (key.empty() && inputs.size() != 1) {
      fail<InputMismatch>("--input needs NAME=FILE.npy, since the model has {} inputs", inputs.size());
    }
    const std::string& name = key.empty() ? inputs[0].name : key;
    const Type& type = find_input(inputs, name, "--input");
    if (options.fills.contains(name)) fail("input {} has both a file and a fill", quote(name));
    const Tensor tensor = read_input_file(path);
    if (!stands_for(tensor.dtype(), type.dtype, options.compile)) {
      fail<InputMismatch>("input {} is {} but {} holds {}: save it with .astype(\"{}\")", quote(name),
                          to_string(type), path, describe(tensor), numpy_name(numpy_type(type.dtype)));
    }
    if (is_storage_type(type.dtype)) check_range(name, type.dtype, tensor);
    given[name] = tensor.cast(type.dtype);
  }
  return given;
}

/// Before the other inputs are generated, since that takes a graph.
Graph graph_for(const Model& model, const NamedTensors& given, const Bindings& sizes) {
  Tensors inputs;
  for (const Declared& input : model.inputs()) {
    const auto file = given.find(input.name);
    inputs.push_back(file != given.end()
                         ? file->second
                         : Tensor(input.type.dtype, evaluate(input.type.shape, sizes), nullptr));
  }
  const auto read = [&](size_t i) {
    const std::string& name = model.inputs()[i].name;
    if (!given.contains(name)) fail("give {} with --input", quote(name));
    return inputs[i];
  };
  Graph graph;
  model.with_graph(
      inputs, [&](const Graph& chosen) { graph = chosen.clone(); }, read);
  return graph;
}

struct FlaggedSource {
  Source source;
  NamedTensors given;
  SettledShapes settled;
};

FlaggedSource source_with_flags(const Options& options) {
  const DeclaredInputs inputs = declared_inputs(options);
  for (const auto& [name, value] : options.fills) find_input(inputs, name, format("--fill{}", value));
  const NamedTensors given = read_given_inputs(inputs, options);
  ShapeFlags flags = options.shapes;
  flags.batch = flags.batch.value_or(1);
  const SettledShapes settled = settle_shapes(inputs, flags, given);

  Source source = *options.source;
  source.tf = options.tf;
  source.compile = options.compile;
  source.batch = options.shapes.batch;
  source.import = {.input_shapes = settled.shapes};
  // A saved program is for any values, and saving it again is how its cache is renewed.
  if (!source.cache && !options.saves_program()) source.import.input_values = given;
  if (options.saves_program()) source.cache = nullptr;
  return {source, given, settled};
}

LoadedModel import_with_flags(const Options& options) {
  const Activity activity("importing");
  const Stopwatch stopwatch;
  auto [source, given, settled] = source_with_flags(options);
  if (!options.builtin_model) log(LogLevel::Info, "Reading: {}", model_path(options));
  for (const std::string& decision : settled.decisions) log(LogLevel::Info, "{}", decision);
  if (options.skips_unknown_operators) {
    return {nullptr, onnx::import_skipping_unknown(source.files, source.import), given, settled.bindings,
            stopwatch.milliseconds()};
  }
  const auto whole = std::make_shared<const Model>(std::move(source));
  return {whole, graph_for(*whole, given, settled.bindings), given, settled.bindings,
          stopwatch.milliseconds()};
}

void check_saving(const Options& options, bool edits_graph) {
  namespace fs = std::filesystem;
  if (edits_graph)
    fail("a saved program holds the whole model: leave out --trim, -O, -p and whatever else edits its graph");
  const Source& source = *options.source;
  std::vector<fs::path> read;
  for (const auto& [name, path] : options.input_files) read.emplace_back(path);
  if (!source.cache && !options.builtin_model) {
    const fs::path model = read.emplace_back(model_path(options));
    if (source.format == Source::Format::Onnx) {
      for (const std::string& location : onnx::weight_files(source.files))
        read.push_back(model.parent_path() / location);
    }
  }
  for (const fs::path& path : read) {
    if (std::error_code missing; fs::equivalent(path, options.output_file, missing))
      fail("{} is read by this command, so it will not be overwritten", options.output_file);
  }
}

Graph trimmed(const Graph& graph, int64_t drop, int64_t keep) {
  const std::vector<const Node*> nodes = graph.sorted();
  if (drop >= std::ssize(nodes))
    fail("--trim {} leaves nothing of the graph's {} instructions", drop, nodes.size());
  const int64_t end = std::ssize(nodes) - drop;
  const int64_t begin = keep > 0 ? std::max<int64_t>(end - keep, 0) : 0;
  return excerpt(graph, std::span(nodes).subspan(begin, end - begin)).graph;
}

std::string shell_word(const std::string& word) {
  if (word.find_first_of(" \t\n\"'`$&|;<>()[]{}*?!#~\\") == std::string::npos) return word;
  return "'" + join(word, "", [](char c) { return c == '\'' ? std::string(R"('\'')") : std::string(1, c); }) +
         "'";
}

}  // namespace

void open_source(Options& options) {
  options.source = std::make_shared<const Source>(named_source(options));
  const bool has_tf_flags = options.force_tf || !options.tf.outputs.empty() || options.tf.channels_first;
  if (has_tf_flags && options.source->format != Source::Format::TensorFlow)
    fail("--tf, --output-names, --nhwc and --nchw are for TensorFlow graphs, and this model is not one");
  if (options.skips_unknown_operators && options.source->format != Source::Format::Onnx)
    fail("--skip-unknown-operators is for ONNX models; --output-names leaves out part of a TensorFlow graph");
  if (options.force_saved && !options.source->cache)
    fail("{}: this is not a saved program; `ferrule compile -o` makes one", options.source->files.name());
  adopt_saved_options(options, *options.source);
}

void calibrate_model(Options& options) {
  const bool has_flags =
      options.has_group_size || options.range_method || !options.calibration_folder.empty();
  if (!has_flags && !options.compile.low_precision.contractions) return;
  // Calibrating may take minutes, so what is wrong with the call is said first.
  if (options.saves_program()) check_saving(options, options.edits_graph());
  Source source = source_with_flags(options).source;
  calibrate_source(source, options);
  options.compile.calibration = source.compile.calibration;
}

void calibrate_source(Source& source, const Options& options) {
  if (options.has_group_size && !source.compile.low_precision.weights)
    fail("--group-size needs --int4-weights or --int8-weights");
  CalibrationRequest request = {.method = options.range_method};
  if (!options.calibration_folder.empty()) request.samples = samples_in(options.calibration_folder);
  calibrate(source, request);
}

DeclaredInputs declared_inputs(const Options& options) {
  Source source = *options.source;
  source.tf = options.tf;
  return source.inputs();
}

LoadedModel load_model(const Options& options) {
  const bool trims = options.trim > 0 || options.trim_size > 0;
  const bool edits = options.edits_graph();
  if (options.saves_program()) check_saving(options, edits);
  LoadedModel model = import_with_flags(options);
  if (options.has_cache_in_place) model = with_cache_in_place(model, options);
  if (trims) model.graph = trimmed(model.graph, options.trim, options.trim_size);
  if (options.replaces_literals) model.graph = with_constants_as_inputs(model.graph, model.given);
  if (edits) model.whole = nullptr;
  return model;
}

void apply_passes(Graph& graph, const Options& options) {
  const CompileOptions& compile = options.compile;
  for (const std::string& pass : options.passes) {
    run_pass(graph, pass,
             {.precision = compile.precision,
              .narrow_io = compile.narrow_io,
              .low_precision = compile.low_precision,
              .calibration = compile.calibration});
  }
}

Tensors make_inputs(const LoadedModel& model, const Options& options) {
  const std::map<std::string, int64_t> limits = index_limits(model.graph, model.bindings);
  Tensors inputs;
  for (const auto& [name, value] : model.graph.inputs()) {
    const Shape shape = evaluate(value.shape(), model.bindings);
    if (model.given.contains(name)) {
      inputs.push_back(model.given.at(name));
    } else if (options.fills.contains(name)) {
      inputs.push_back(filled_tensor(value.dtype(), shape, options.fills.at(name)));
    } else if (options.common_fill) {
      inputs.push_back(filled_tensor(value.dtype(), shape, *options.common_fill));
    } else {
      // Among real inputs, a generated one is usually an oversight.
      if (!options.input_files.empty())
        log(LogLevel::Warning, "input {} has no file, so its values are generated", quote(name));
      inputs.push_back(generated_tensor(name, value.dtype(), shape, limits.at(name)));
    }
  }
  try {
    signature_of(model.graph).bind(inputs);
  } catch (const InputError& error) {
    throw InputMismatch(error.what());
  }
  return inputs;
}

std::string params_hint(const Options& options) {
  return format("`ferrule params {}` lists the inputs",
                options.builtin_model ? "--test" : shell_word(model_path(options)));
}

}  // namespace ferrule::cli
