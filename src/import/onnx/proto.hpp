// The parts of onnx.proto that we read. Every view points into the mapped file.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/tensor.hpp"
#include "import/onnx/limits.hpp"

namespace ferrule::onnx {

using Names = std::vector<std::string_view>;
/// Versions by domain. The standard domain is "".
using Opsets = std::map<std::string_view, int64_t>;

struct GraphProto;

/// A single number is a list of one.
struct AttributeProto {
  std::string_view name;
  /// In a function's body: the attribute of the call that this one stands for.
  std::string_view reference;
  Ints integers;
  std::vector<double> reals;
  std::string_view text;
  /// A serialised TensorProto or SparseTensorProto.
  std::string_view tensor;
  std::shared_ptr<const GraphProto> graph;
  Names texts;
  /// A serialised TypeProto.
  std::string_view type;
  /// Its AttributeType, which alone tells a list of one from a number.
  int64_t kind = 0;
};

struct NodeProto {
  std::string_view name, domain, op_type, overload;
  /// An empty name is an omitted input or output.
  Names inputs, outputs;
  std::vector<AttributeProto> attributes;
};

struct DimensionProto {
  /// Negative if open.
  int64_t size = -1;
  std::string_view name;
};

struct ValueInfoProto {
  std::string_view name;
  /// Of the tensor, or of those in the sequence or optional. Absent for a map, or for deeper nesting.
  std::optional<int64_t> element_type;
  std::optional<std::vector<DimensionProto>> shape;
  bool is_sequence = false, is_optional = false;
};

struct InitializerProto {
  std::string_view name;
  /// A serialised TensorProto or SparseTensorProto.
  std::string_view tensor;
  bool is_sparse = false;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<InitializerProto> initializers;
  std::vector<ValueInfoProto> inputs;
  Names outputs;
  /// One for each output, or none in a function.
  std::vector<ValueInfoProto> output_types;
};

struct FunctionProto {
  GraphProto body;
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  Opsets opsets;
  /// By domain, name and overload.
  std::map<Names, FunctionProto> functions;

  /// The model's own function that the node calls, or null.
  const FunctionProto* callee(const NodeProto& node) const;
};

/// A serialised TypeProto, as a value with no name.
ValueInfoProto parse_type(std::string_view message);

/// Bytes that are not a whole model are an InputError that says what they are instead.
ModelProto parse_model(std::string_view bytes);

}  // namespace ferrule::onnx
