#include "import/tf/operators/table.hpp"

#include <algorithm>

#include "import/tf/constants.hpp"

namespace ferrule::tf {

const std::map<std::string_view, Importer>& all_importers() {
  static const auto table = [] {
    std::map<std::string_view, Importer> rows;
    for (const auto family : {arithmetic_importers, indexing_importers, layer_importers, reshaping_importers,
                              slicing_importers, source_importers}) {
      for (const auto& row : family()) FERRULE_ASSERT(rows.insert(row).second);
    }
    return rows;
  }();
  return table;
}

Importer same_as(std::string_view onnx_name) { return onnx::all_importers().at(onnx_name); }

Results as_onnx(Builder& b, const Call& call, std::string_view onnx_name, Values operands,
                const std::vector<AttributeProto>& attributes, size_t outputs) {
  NodeProto node{
      .name = call.node.name, .op_type = onnx_name, .outputs = onnx::Names(outputs, call.node.name)};
  // For errors, an operand keeps the user's name for it.
  for (const Value operand : operands) {
    const size_t i = std::ranges::find(call.operands, operand) - call.operands.begin();
    node.inputs.push_back(i < call.operands.size() ? call.node.inputs[i] : call.node.name);
  }
  Call borrowed{.node = node,
                .opset = borrowed_opset,
                .operands = std::move(operands),
                .known = call.known,
                .tensors = call.tensors,
                .builder = b,
                .draft = call.draft};
  for (const AttributeProto& attribute : attributes) borrowed.attributes[attribute.name] = &attribute;
  return same_as(onnx_name)(b, borrowed);
}

int64_t axis_input(const Call& call, size_t i, int rank) {
  const Ints axes = call.known_integers(i);
  onnx::expect_count("the axis", axes.size(), 1);
  return onnx::checked_axis(axes[0], rank);
}

std::pair<Dims, Dims> margins_input(Builder& b, const Call& call, size_t i, size_t axes) {
  const Dims pairs = call.known_sizes(i);
  onnx::expect_count("the list of margins", pairs.size(), 2 * axes);
  onnx::expect_sizes(b, "the margins", pairs);
  Dims before, after;
  for (size_t axis = 0; axis < axes; ++axis)
    before.push_back(pairs[2 * axis]), after.push_back(pairs[2 * axis + 1]);
  return {before, after};
}

DType type_attribute(const Call& call, std::string_view name, std::optional<DType> absent) {
  return absent && !call.has(name) ? *absent : element_type(call.integer(name));
}

bool has_channels_first(const Call& call) {
  return call.choice("data_format", {"NHWC", "NDHWC", "NCHW", "NCDHW"}).starts_with("NC");
}

}  // namespace ferrule::tf
