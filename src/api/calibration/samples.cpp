#include "api/calibration/samples.hpp"

#include <algorithm>
#include <filesystem>

#include "api/generated_inputs.hpp"
#include "base/npy.hpp"
#include "import/onnx/blame.hpp"

namespace ferrule {
namespace {

namespace fs = std::filesystem;

/// Such as .ipynb_checkpoints, and what macOS puts in archives.
bool is_hidden(const fs::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

bool is_array(const fs::path& path) { return path.extension() == ".npy" && !is_hidden(path); }

void add_file(Sample& sample, const fs::path& path, const fs::path& folder) {
  sample.tensors[path.lexically_relative(folder).replace_extension()] = [path] { return read_npy(path); };
}

/// As a file may be called where the input's own name would not do.
std::string file_safe(std::string name) {
  std::ranges::replace_if(
      name, [](char c) { return c == '/' || c == ':'; }, '_');
  return name;
}

Tensor find_tensor(const Sample& sample, const std::string& input, bool is_only_input) {
  for (const std::string& name : {input, file_safe(input)}) {
    if (sample.tensors.contains(name)) return sample.tensors.at(name)();
  }
  if (is_only_input && sample.tensors.size() == 1) return sample.tensors.begin()->second();
  std::vector<std::string> names;
  for (const auto& [name, read] : sample.tensors) names.push_back(name);
  fail("input {} is missing; there {}", quote(input),
       names.empty() ? "is no tensor" : "is only " + join(names, ", ", quote));
}

/// Floats may be rounded, but an integer must keep its value.
Tensor converted(const Tensor& tensor, const Declared& input) {
  Tensor result = tensor.cast(input.type.dtype);
  if (is_float(result.dtype()) || result.dtype() == tensor.dtype()) return result;
  const std::vector<double> given = tensor.to_reals(), held = result.to_reals();
  const auto changed = std::ranges::mismatch(given, held).in1;
  if (changed != given.end())
    fail("input {} is {}, which cannot hold {}", quote(input.name), name_of(result.dtype()), *changed);
  return result;
}

bool fits(const Shape& shape, const Declared& input) {
  return !input.has_rank || std::ranges::equal(shape, input.type.shape, [](int64_t size, Dim wanted) {
    return !wanted.is_constant() || wanted == size;
  });
}

}  // namespace

std::vector<Sample> samples_in(const std::string& folder) try {
  std::set<fs::path> subfolders, files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory() && !is_hidden(entry)) subfolders.insert(entry);
    if (is_array(entry)) files.insert(entry);
  }
  std::vector<Sample> samples;
  for (const fs::path& path : subfolders.empty() ? files : subfolders) {
    Sample& sample = samples.emplace_back(Sample{path});
    if (subfolders.empty()) {
      add_file(sample, path, path.parent_path());
      continue;
    }
    // A slash in an input's name makes a folder.
    for (const fs::path& file : fs::recursive_directory_iterator(path)) {
      if (is_array(file)) add_file(sample, file, path);
    }
  }
  if (samples.empty())
    fail("{}: it holds no calibration samples, each a subfolder with a NAME.npy for each input", folder);
  return samples;
} catch (const fs::filesystem_error& error) {
  fail("{}: calibration samples cannot be read from it: {}",
       error.path1().empty() ? folder : error.path1().string(), error.code().message());
}

Sample generated_sample(const Source& source) {
  Sample sample = {"calibrating on generated data, for lack of samples"};
  onnx::ImportOptions options = source.import;
  Bindings sizes;
  for (const Declared& input : source.inputs(options)) {
    Dims shape = input.type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t wanted = axis == 0 ? 1 : 64;
      for (const Dim symbol : variables_of(shape[axis]))
        sizes.try_emplace(symbol.symbol_name(), std::clamp(wanted, symbol.bounds().min, symbol.bounds().max));
      shape[axis] = substitute(shape[axis], sizes);
    }
    if (input.has_rank) options.input_shapes[input.name] = shape;
  }
  const Graph graph = onnx::blaming(sample.name, [&] { return source.graph(options); });
  const std::map<std::string, int64_t> limits = index_limits(graph, {});
  for (const auto& [name, value] : graph.inputs()) {
    Tensor tensor = graph.fixed_inputs().contains(name)
                        ? graph.fixed_inputs().at(name)
                        : generated_tensor(name, value.dtype(), evaluate(value.shape()), limits.at(name));
    sample.tensors[name] = [held = std::move(tensor)] { return held; };
  }
  return sample;
}

Tensors read_sample(const Sample& sample, const std::vector<Declared>& declared,
                    const std::vector<Declared>& settled) {
  Tensors inputs;
  for (size_t i = 0; i < declared.size(); ++i) {
    const Declared& input = declared[i];
    Tensor tensor = find_tensor(sample, input.name, declared.size() == 1);
    // MIGraphX's scalars have one axis.
    if (input.has_rank && input.type.rank() == 0 && tensor.size() == 1) tensor = tensor.reshaped({});
    if (!fits(tensor.shape(), input) && !fits(tensor.shape(), settled[i]))
      fail("input {} is {} but was given {}", quote(input.name), to_string(input.type), describe(tensor));
    inputs.push_back(converted(tensor, input));
  }
  return inputs;
}

}  // namespace ferrule
