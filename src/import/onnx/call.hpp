// One ONNX node as its importer sees it. Every accessor checks what it returns, and throws InputError.
#pragma once

#include <functional>

#include "import/onnx/draft.hpp"
#include "import/onnx/proto.hpp"

namespace ferrule::onnx {

class TensorReader;

struct Call {
  const NodeProto& node;
  int64_t opset;
  /// An omitted input is null.
  Values operands;
  /// With references to a calling node's attributes resolved.
  std::map<std::string_view, const AttributeProto*> attributes;
  KnownValues& known;
  TensorReader& tensors;
  /// The one that the importer is given, and what it adds to.
  Builder& builder;
  Draft& draft;
  /// Imports a graph in the node's scope, into `draft` or a body within it, and returns its outputs.
  std::function<Values(const GraphProto&, Draft& into, const Values& arguments)> import_graph;

  bool has_input(size_t i) const { return i < operands.size() && operands[i]; }
  Value input(size_t i, int min_rank = 0, int max_rank = onnx::max_rank) const;
  /// A tensor, a sequence or an optional.
  Value any_input(size_t i) const;
  /// An input of one element, with rank 0.
  Value scalar_input(Builder& b, size_t i) const;
  /// One or more, none omitted.
  const Values& all_inputs() const;
  bool wants_output(size_t i) const { return i < node.outputs.size() && !node.outputs[i].empty(); }

  // Short lists of whole numbers. What is not known at import the host reads, and it becomes a new symbol.
  Dims known_dims(size_t i) const;
  Dim known_dim(size_t i) const;
  /// For a list in which nothing is negative. Later proofs gain from knowing that.
  Dims known_sizes(size_t i) const;

  // Inputs that must be known at import.
  Ints known_integers(size_t i) const;
  std::vector<double> known_reals(size_t i) const;

  // Attributes. One without a default is required.
  bool has(std::string_view name) const { return attributes.contains(name); }
  const AttributeProto& attribute(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> absent = std::nullopt) const;
  bool flag(std::string_view name, bool absent = false) const { return integer(name, absent) != 0; }
  double real(std::string_view name, double absent) const;
  Ints integers(std::string_view name, const Ints& absent) const;
  /// Which of `options` the text is. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options) const;
  const GraphProto& graph(std::string_view name) const;
  /// The attribute "axis", counted from 0.
  int64_t axis(int rank, std::optional<int64_t> absent) const;

  /// A list that early opsets hold in an attribute and later ones in input `i`. Empty if in neither.
  Dims list(std::string_view name, size_t i) const;
  /// Likewise, for a list in which no size can be open.
  Ints integer_list(std::string_view name, size_t i) const;
};

/// What an importer returns: one value, or one for each output.
struct Results : Values {
  using Values::Values;
  Results(Value value) : Values{value} {}                // NOLINT(google-explicit-constructor)
  Results(Values values) : Values(std::move(values)) {}  // NOLINT(google-explicit-constructor)
};

}  // namespace ferrule::onnx
