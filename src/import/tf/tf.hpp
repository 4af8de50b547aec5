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

/// Whether the path is TensorFlow's by its contents or its name, be it a frozen graph or not.
bool is_tensorflow_file(const std::string& path);

/// The placeholders that the outputs need, with open dimensions as symbols. Imports no node.
std::vector<onnx::DeclaredInput> read_inputs(const std::string& path, const GraphOptions& part = {});

/// Weights stay in the mapped file. All that is wrong with it is an InputError that starts with its path;
/// unsupported operators are listed all at once.
Graph import_model(const std::string& path, const GraphOptions& part = {},
                   const onnx::ImportOptions& options = {});

/// Sorted.
std::vector<std::string> supported_operators();

}  // namespace ferrule::tf
