#include "cli/model.hpp"

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "base/npy.hpp"
#include "base/stopwatch.hpp"
#include "cli/excerpt.hpp"
#include "cli/generate.hpp"
#include "import/onnx/onnx.hpp"
#include "ops/builder.hpp"
#include "passes/pipeline.hpp"

namespace ferrule::cli {
namespace {

const std::string& model_path(const Options& options) {
  const std::string& path = options.operands.at(0);
  if (path.ends_with(".mxr") && !options.force_onnx && !options.force_tf) {
    fail("{}: .mxr files hold AMD machine code, which Ferrule cannot run; give it the ONNX file", path);
  }
  return path;
}

bool reads_tensorflow(const Options& options) {
  const bool is_open = !options.builtin_model && !options.force_onnx;
  if (is_open && (options.force_tf || tf::is_tensorflow_file(model_path(options)))) return true;
  if (options.force_tf || !options.tf.outputs.empty() || options.tf.channels_first) {
    fail("--tf, --output-names, --nhwc and --nchw are for TensorFlow graphs, and this model is not one");
  }
  return false;
}

Graph builtin_model(const std::map<std::string, Dims>& shapes) {
  Graph graph;
  const Value a = graph.add_input("a", {DType::F32, shapes.at("a")});
  const Value b = graph.add_input("b", {DType::F32, shapes.at("b")});
  graph.add_output("product", Builder(graph, "product").matmul(a, b));
  return graph;
}

Graph import_graph(const Options& options, const onnx::ImportOptions& settled) {
  if (reads_tensorflow(options)) return tf::import_model(model_path(options), options.tf, settled);
  if (options.builtin_model) return builtin_model(settled.input_shapes);
  return onnx::import_model(model_path(options), settled);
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
    const Tensor tensor = read_npy(path);
    if (!stands_for(tensor.dtype(), type.dtype, options.compile)) {
      fail<InputMismatch>("input {} is {} but {} holds {}: save it with .astype(\"{}\")", quote(name),
                          to_string(type), path, describe(tensor), numpy_name(numpy_type(type.dtype)));
    }
    if (is_storage_type(type.dtype)) check_range(name, type.dtype, tensor);
    given[name] = tensor.cast(type.dtype);
  }
  return given;
}

Model import_with_flags(const Options& options) {
  const Stopwatch stopwatch;
  const DeclaredInputs inputs = declared_inputs(options);
  if (!options.builtin_model) log(LogLevel::Info, "Reading: {}", model_path(options));
  for (const auto& [name, value] : options.fills) find_input(inputs, name, format("--fill{}", value));
  const NamedTensors given = read_given_inputs(inputs, options);
  ShapeFlags flags = options.shapes;
  flags.batch = flags.batch.value_or(1);
  const SettledShapes settled = settle_shapes(inputs, flags, given);
  for (const std::string& decision : settled.decisions) log(LogLevel::Info, "{}", decision);
  Graph graph = import_graph(options, {.input_shapes = settled.shapes, .input_values = given});
  return {std::move(graph), given, settled.bindings, stopwatch.milliseconds()};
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

DeclaredInputs declared_inputs(const Options& options) {
  if (reads_tensorflow(options)) return tf::read_inputs(model_path(options), options.tf);
  if (!options.builtin_model) return onnx::read_inputs(model_path(options));
  if (!options.operands.empty())
    fail("--test takes the place of a model, but {} is given too", quote(options.operands[0]));
  return {{"a", {DType::F32, {4, 5}}}, {"b", {DType::F32, {5, 3}}}};
}

Model load_model(const Options& options) {
  Model model = import_with_flags(options);
  if (options.trim > 0 || options.trim_size > 0)
    model.graph = trimmed(model.graph, options.trim, options.trim_size);
  return model;
}

void apply_passes(Graph& graph, const Options& options) {
  const CompileOptions& compile = options.compile;
  for (const std::string& pass : options.passes) {
    run_pass(graph, pass, {.precision = compile.precision, .narrow_io = compile.narrow_io});
  }
}

Tensors make_inputs(const Model& model, const Options& options) {
  const std::map<std::string, int64_t> limits = index_limits(model.graph, model.bindings);
  Tensors inputs;
  for (const auto& [name, value] : model.graph.inputs()) {
    const Shape shape = evaluate(value.shape(), model.bindings);
    if (model.given.contains(name)) {
      inputs.push_back(model.given.at(name));
    } else if (options.fills.contains(name)) {
      inputs.push_back(filled_tensor(value.dtype(), shape, options.fills.at(name)));
    } else {
      // Among real inputs, a generated one is usually an oversight.
      if (!model.given.empty())
        log(LogLevel::Warning, "input {} has no file, so its values are generated", quote(name));
      inputs.push_back(random_tensor(name, value.dtype(), shape, limits.at(name)));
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
