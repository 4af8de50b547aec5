#include <algorithm>
#include <filesystem>

#include "base/log.hpp"
#include "base/scanner.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "cli/saved_options.hpp"
#include "cli/session.hpp"
#include "cli/shapes.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

/// The entries of `folder` named prefix, number, suffix, in numeric order.
std::vector<fs::path> numbered_entries(const fs::path& folder, std::string_view prefix,
                                       std::string_view suffix) {
  std::multimap<int64_t, fs::path> by_number;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const std::string name = path.filename();
    Scanner scanner(name);
    const auto number = scanner.take(prefix) ? scanner.integer() : std::nullopt;
    if (number && scanner.take(suffix) && scanner.at_end()) by_number.emplace(*number, path);
  }
  std::vector<fs::path> paths;
  for (const auto& [number, path] : by_number) paths.push_back(path);
  return paths;
}

/// model.onnx, or else the only ONNX file, as in the model zoo's archives, or the only saved program.
fs::path find_model(const fs::path& folder) {
  if (!fs::is_directory(folder))
    fail("{}", fs::exists(folder) ? "it is not a folder" : "there is no such folder");
  if (fs::exists(folder / "model.onnx")) return folder / "model.onnx";
  std::vector<fs::path> models;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const bool is_model = path.extension() == ".onnx" || path.extension() == ".ferrule";
    if (is_model && !path.filename().string().starts_with('.')) models.push_back(path);
  }
  if (models.size() > 1)
    std::erase_if(models, [](const fs::path& path) { return path.extension() != ".onnx"; });
  if (models.size() != 1) fail("it has no model.onnx");
  return models[0];
}

Tensors read_tensors(const ModelFiles& model, const fs::path& data_set, onnx::Side side) {
  const std::vector<fs::path> files =
      numbered_entries(data_set, side == onnx::Side::Inputs ? "input_" : "output_", ".pb");
  return onnx::read_test_data(model, side, {files.begin(), files.end()});
}

void check_output(const std::string& name, const Tensor& expected, const Tensor& actual,
                  ElementTolerance tolerance, const CompileOptions& options) {
  const bool narrowed =
      options.narrow_io && is_float(expected.dtype()) && actual.dtype() == options.precision;
  if (actual.shape() != expected.shape() || (actual.dtype() != expected.dtype() && !narrowed)) {
    fail<RunError>("output {} is {}, but {} is expected", quote(name), describe(actual), describe(expected));
  }
  const Tally wrong =
      compare(expected, actual, is_float(expected.dtype()) ? tolerance : ElementTolerance()).mismatches;
  if (wrong.count > 0) {
    fail<RunError>("output {} differs in {} of {} elements: {}", quote(name), wrong.count, expected.size(),
                   describe_place(expected, actual, wrong.first));
  }
}

/// For just these inputs.
Source fixed_for(Source source, const DeclaredInputs& declared, const Tensors& inputs) {
  NamedTensors given;
  for (size_t i = 0; i < inputs.size(); ++i) given[declared[i].name] = inputs[i];
  source.import = {.input_shapes = settle_shapes(declared, {}, given).shapes, .input_values = given};
  return source;
}

void check_types(const DeclaredInputs& declared, const Tensors& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() == declared[i].type.dtype) continue;
    fail("input {} is {} but was given {}", quote(declared[i].name), to_string(declared[i].type),
         describe(inputs[i]));
  }
}

void check_outputs(Session& session, const Tensors& expected, ElementTolerance tolerance,
                   const Options& options) {
  const Tensors actual = session.run();
  if (actual.size() != expected.size())
    fail("an output is a sequence or an optional, which the model does not declare");
  for (size_t i = 0; i < actual.size(); ++i)
    check_output(session.program->signature().outputs[i].name, expected[i], actual[i], tolerance,
                 options.compile);
}

void check_folder(const fs::path& folder, Options options) {
  Source source = Source::from_file(find_model(folder));
  if (source.format != Source::Format::Onnx) fail("its model is not an ONNX file");
  adopt_saved_options(options, source);
  source.compile = options.compile;
  calibrate_source(source, options);
  const DeclaredInputs declared = source.inputs();
  const ElementTolerance stored =
      fs::exists(folder / "data.json") ? read_tolerance(folder / "data.json") : test_data_tolerance;
  const ElementTolerance tolerance = {options.atol.value_or(stored.atol), options.rtol.value_or(stored.rtol)};
  const std::vector<fs::path> data_sets = numbered_entries(folder, "test_data_set_", "");
  if (data_sets.empty()) fail("it has no test_data_set_N folder");
  std::optional<Model> model;
  std::optional<Session> session;
  for (const fs::path& data_set : data_sets) {
    try {
      const Tensors inputs = read_tensors(source.files, data_set, onnx::Side::Inputs);
      check_types(declared, inputs);
      if (!options.compiles_once && !source.cache) {
        session.reset();
        model.emplace(fixed_for(source, declared, inputs));
      } else if (!model) {
        model.emplace(source);
      }
      model->with_program(inputs, [&](std::shared_ptr<const Program> program) {
        if (session && session->program == program) {
          session->set_inputs(inputs);
        } else {
          session.emplace(std::move(program), inputs, options);
        }
        check_outputs(*session, read_tensors(source.files, data_set, onnx::Side::Outputs), tolerance,
                      options);
      });
    } catch (const Error& error) {
      fail<RunError>("{}: {}", data_set.filename().string(), error.what());
    }
  }
}

}  // namespace

bool test_command(const Options& given) {
  Options options = given;
  if (options.operands.empty())
    fail("no folder is given: name some that hold model.onnx and test_data_set_0");
  const std::string target = settle_target(options.compile);
  log(LogLevel::Info, "{}", target);
  size_t failed = 0;
  for (const std::string& folder : options.operands) {
    try {
      check_folder(folder, options);
      print("PASS {}", one_line(folder));
    } catch (const std::exception& error) {
      print("FAIL {}: {}", one_line(folder), one_line(error.what()));
      ++failed;
    }
  }
  print("{} passed, {} failed", options.operands.size() - failed, failed);
  return failed == 0;
}

}  // namespace ferrule::cli
