// The parts of TensorFlow's graph.proto that we read. Every view points into the mapped file.
#pragma once

#include "import/onnx/proto.hpp"

namespace ferrule::tf {

using onnx::AttributeProto;
using onnx::NodeProto;

struct GraphDef {
  /// Their inputs are as written: "node", "node:1", or "^node" for one that only has to run first. They list
  /// no outputs. Bools and types are integer attributes, and a shape is kept serialised, like a tensor.
  std::vector<NodeProto> nodes;
  /// The version of the format, which counts TensorFlow's changes of meaning.
  int64_t producer = 0;
};

/// Whether the first field is a node that starts with its name and its operator.
bool starts_as_graph_def(std::string_view bytes);

/// Bytes that are not a whole graph are an InputError that says what they are instead.
GraphDef parse_graph_def(std::string_view bytes);

/// A serialised TensorShapeProto. Nothing if its rank is unknown.
std::optional<std::vector<onnx::DimensionProto>> parse_shape(std::string_view message);

}  // namespace ferrule::tf
