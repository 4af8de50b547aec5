// TensorFlow's frozen graphs. They are read as a dialect of ONNX: the same nodes, inputs and translation,
// with another file format and another table of operators.
#pragma once

#include "import/onnx/onnx.hpp"

namespace ferrule::tf {

/// What a GraphDef leaves unsaid.
struct GraphOptions {
  /// "node" or "node:1". If there are none, the outputs are the nodes that nothing consumes.
  std::vector<std::string> outputs;
  /// The layout of a node that has no `data_format`.
  std::optional<bool> channels_first;
};

/// With the recipe for freezing it.
void refuse_saved_model_folder(const std::string& path);

/// Whether the file is TensorFlow's by its contents or its name, be it a frozen graph or not.
bool is_tensorflow(const ModelFiles& files);

/// The placeholders that the outputs need, with open dimensions as symbols. These two import no node.
std::vector<onnx::DeclaredInput> read_inputs(const ModelFiles& files, const GraphOptions& part = {},
                                             const onnx::ImportOptions& options = {});
/// Their names alone.
std::vector<onnx::DeclaredInput> read_outputs(const ModelFiles& files, const GraphOptions& part);

/// Weights stay in the file. All that is wrong with it is an InputError that starts with its name;
/// unsupported operators are listed all at once.
Graph import_model(const ModelFiles& files, const GraphOptions& part = {},
                   const onnx::ImportOptions& options = {});

/// Sorted.
std::vector<std::string> supported_operators();

}  // namespace ferrule::tf
