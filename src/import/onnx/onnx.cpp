#include "import/onnx/onnx.hpp"

#include "import/onnx/blame.hpp"
#include "import/onnx/inputs.hpp"
#include "import/onnx/operators/vendor/vendor.hpp"
#include "import/onnx/survey.hpp"
#include "import/onnx/translate.hpp"

namespace ferrule::onnx {

std::vector<DeclaredInput> read_inputs(const ModelFiles& files, const ImportOptions& options) {
  return blaming(files.name(), [&] {
    const ModelProto model = parse_model(files.model()->bytes());
    try {
      return declared_inputs(model.graph, options);
    } catch (const InputError&) {
      check_operators(model);  // A model with such inputs seldom lacks only their types.
      throw;
    }
  });
}

std::vector<DeclaredInput> read_outputs(const ModelFiles& files) {
  return blaming(files.name(), [&] { return declared_outputs(parse_model(files.model()->bytes()).graph); });
}

Graph import_model(const ModelFiles& files, const ImportOptions& options) {
  return blaming(files.name(), [&] {
    const ModelProto model = parse_model(files.model()->bytes());
    check_operators(model);
    TensorReader tensors(files);
    return translate(model, tensors, options);
  });
}

std::pair<std::string, Tensor> read_tensor(const std::string& path) {
  const ModelFiles files(path);
  const std::string_view message = files.model()->bytes();
  return blaming(path, [&] {
    const Tensor tensor = TensorReader(files).read(message).load().copy();
    return std::pair(std::string(tensor_name(message)), tensor);
  });
}

std::vector<std::string> supported_operators() {
  std::vector<std::string> names;
  for (const auto& [name, importer] : all_importers()) names.emplace_back(name);
  for (const std::string_view name : vendor_operator_names()) names.emplace_back(name);
  return names;
}

}  // namespace ferrule::onnx
