// The importers of TensorFlow's operators. Each file beside this one holds a family, and ends with its rows.
// Where ONNX has an operator of the same meaning, its importer is borrowed.
#pragma once

#include "import/onnx/operators/common.hpp"
#include "import/tf/graph_def.hpp"

namespace ferrule::tf {

using onnx::Call;
using onnx::Importer;
using onnx::Importers;
using onnx::Results;

Importers arithmetic_importers();
Importers indexing_importers();
Importers layer_importers();
Importers reshaping_importers();
Importers slicing_importers();
Importers source_importers();

const std::map<std::string_view, Importer>& all_importers();

/// The version of ONNX in which borrowed operators are meant.
constexpr int64_t borrowed_opset = 21;

/// For an operator whose operands and attributes are also ONNX's.
Importer same_as(std::string_view onnx_name);

/// Applies an ONNX operator on behalf of the node.
Results as_onnx(Builder& b, const Call& call, std::string_view onnx_name, Values operands,
                const std::vector<AttributeProto>& attributes = {}, size_t outputs = 1);

inline AttributeProto integers(std::string_view name, Ints values) {
  return {.name = name, .integers = std::move(values)};
}
inline AttributeProto text(std::string_view name, std::string_view value) {
  return {.name = name, .text = value};
}
inline Value list(Builder& b, const Dims& elements) {
  return onnx::list_value(b, elements, {std::ssize(elements)});
}

/// The one axis that input `i` names.
int64_t axis_input(const Call& call, size_t i, int rank);
/// The two columns of input `i`, which has a row of paddings or crops for each axis.
std::pair<Dims, Dims> margins_input(Builder& b, const Call& call, size_t i, size_t axes);
/// The element type that an attribute names.
DType type_attribute(const Call& call, std::string_view name, std::optional<DType> absent = std::nullopt);
/// By the attribute "data_format".
bool has_channels_first(const Call& call);

}  // namespace ferrule::tf
