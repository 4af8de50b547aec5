#include "import/onnx/operators/delegate.hpp"

#include <algorithm>

namespace ferrule::onnx {

Results standard(Builder& b, const Call& call, std::string_view name, Values operands,
                 const std::vector<AttributeProto>& extra) {
  // Errors name an input as the node does, where it is one of the node's.
  NodeProto node = call.node;
  node.inputs.clear();
  for (const Value operand : operands) {
    const size_t i = std::ranges::find(call.operands, operand) - call.operands.begin();
    node.inputs.push_back(i < call.operands.size() ? call.node.inputs[i] : "(derived)");
  }
  Call inner = {.node = node,
                .opset = 23,
                .operands = std::move(operands),
                .attributes = call.attributes,
                .known = call.known,
                .tensors = call.tensors,
                .builder = b,
                .draft = call.draft};
  for (const AttributeProto& attribute : extra) inner.attributes[attribute.name] = &attribute;
  return all_importers().at(name)(b, inner);
}

}  // namespace ferrule::onnx
