#include "import/onnx/onnx.hpp"

#include "import/onnx/blame.hpp"
#include "import/onnx/inputs.hpp"
#include "import/onnx/operators/vendor/vendor.hpp"
#include "import/onnx/survey.hpp"
#include "import/onnx/translate.hpp"

namespace ferrule::onnx {

std::vector<DeclaredInput> read_inputs(const std::string& path) {
  const auto file = MappedFile::open(path);
  return blaming(path, [&] {
    const ModelProto model = parse_model(file->bytes());
    try {
      return declared_inputs(model.graph);
    } catch (const InputError&) {
      check_operators(model);  // A model with such inputs seldom lacks only their types.
      throw;
    }
  });
}

Graph import_model(const std::string& path, const ImportOptions& options) {
  const auto file = MappedFile::open(path);
  return blaming(path, [&] {
    const ModelProto model = parse_model(file->bytes());
    check_operators(model);
    TensorReader tensors(file, path);
    return translate(model, tensors, options);
  });
}

std::pair<std::string, Tensor> read_tensor(const std::string& path) {
  const auto file = MappedFile::open(path);
  return blaming(path, [&] {
    const Tensor tensor = TensorReader(file, path).read(file->bytes()).load().copy();
    return std::pair(std::string(tensor_name(file->bytes())), tensor);
  });
}

std::vector<std::string> supported_operators() {
  std::vector<std::string> names;
  for (const auto& [name, importer] : all_importers()) names.emplace_back(name);
  for (const std::string_view name : vendor_operator_names()) names.emplace_back(name);
  return names;
}

}  // namespace ferrule::onnx
