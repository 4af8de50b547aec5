#include "import/tf/tf.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "import/onnx/blame.hpp"
#include "import/onnx/inputs.hpp"
#include "import/onnx/survey.hpp"
#include "import/onnx/translate.hpp"
#include "import/tf/needed_part.hpp"
#include "import/tf/operators/table.hpp"
#include "import/tf/other_forms.hpp"

namespace ferrule::tf {
namespace {

namespace fs = std::filesystem;

Importer importer_of(const NodeProto& node) {
  const auto found = all_importers().find(node.op_type);
  return found == all_importers().end() ? nullptr : found->second;
}

void check_operators(const onnx::GraphProto& graph) {
  std::set<std::string> unsupported;
  for (const NodeProto& node : graph.nodes) {
    if (!tf::importer_of(node)) unsupported.insert(onnx::operator_name(node));
  }
  if (unsupported.empty()) return;
  const bool has_variables =
      std::ranges::any_of(std::array{"ReadVariableOp", "VarHandleOp", "Variable", "VariableV2"},
                          [&](const char* name) { return unsupported.contains(name); });
  fail("unsupported operator{}: {}; {}", unsupported.size() == 1 ? "" : "s", join(unsupported),
       has_variables
           ? "the graph is not frozen, so its weights are elsewhere; give Ferrule the model's "
             "SavedModel folder, and it shows how to freeze that"
           : "`ferrule tf --list` shows the supported ones, and --output-names can leave nodes out");
}

/// Makes the default layout every node's own.
void state_layouts(onnx::GraphProto& graph) {
  for (NodeProto& node : graph.nodes) {
    if (std::ranges::count(node.attributes, "data_format", &AttributeProto::name) > 0) continue;
    node.attributes.push_back({.name = "data_format", .text = "NCHW"});
  }
}

onnx::GraphProto read_graph(const MappedFile& file, const GraphOptions& part) {
  onnx::GraphProto graph = needed_part(parse_graph_def(file.bytes()), part.outputs);
  check_operators(graph);
  if (part.channels_first.value_or(false)) state_layouts(graph);
  return graph;
}

}  // namespace

void refuse_saved_model_folder(const std::string& path) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    std::error_code unreadable;
    if (fs::exists(fs::path(path) / name, unreadable)) fail("{}: {}", path, explain_saved_model());
  }
}

bool is_tensorflow(const ModelFiles& files) {
  const std::string_view bytes = files.model()->bytes();
  if (starts_as_graph_def(bytes) || !explain_other_form(bytes).empty()) return true;
  // Early ONNX models were named so too. They start with their IR version.
  return files.name().ends_with(".pb") && !bytes.starts_with('\x08');
}

std::vector<onnx::DeclaredInput> read_inputs(const ModelFiles& files, const GraphOptions& part,
                                             const onnx::ImportOptions& options) {
  return onnx::blaming(files.name(),
                       [&] { return onnx::declared_inputs(read_graph(*files.model(), part), options); });
}

std::vector<onnx::DeclaredInput> read_outputs(const ModelFiles& files, const GraphOptions& part) {
  return onnx::blaming(files.name(),
                       [&] { return onnx::declared_outputs(read_graph(*files.model(), part)); });
}

Graph import_model(const ModelFiles& files, const GraphOptions& part, const onnx::ImportOptions& options) {
  return onnx::blaming(files.name(), [&] {
    const onnx::ModelProto model{.graph = read_graph(*files.model(), part), .opsets = {{"", borrowed_opset}}};
    onnx::TensorReader tensors(files);
    return onnx::translate(model, tensors, options, importer_of);
  });
}

std::vector<std::string> supported_operators() {
  std::set<std::string> names = {"Assert", "NoOp", "Placeholder"};  // These never reach an importer.
  for (const auto& [name, importer] : all_importers()) names.emplace(name);
  return {names.begin(), names.end()};
}

}  // namespace ferrule::tf
