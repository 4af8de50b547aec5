#include "import/onnx/operators/custom.hpp"

#include "import/onnx/tensor_reader.hpp"
#include "ops/custom.hpp"

namespace ferrule::onnx {
namespace {

CustomNode::Attribute read_attribute(std::string_view name, const AttributeProto& proto, const Call& call) {
  enum Kind { Float = 1, Int, String, OneTensor, Floats = 6, Integers, Strings };
  const auto shape_for = [&](const auto& items) {
    return proto.kind >= Floats ? Shape{std::ssize(items)} : Shape{};
  };
  // A single number that is 0 may have been left out of the file.
  const auto listed = [&](auto items) {
    if (proto.kind < Floats) items.resize(1);
    return items;
  };
  CustomNode::Attribute attribute = {std::string(name)};
  switch (proto.kind) {
    case Float:
    case Floats:
      attribute.value = Tensor::from_reals(DType::F32, shape_for(proto.reals), listed(proto.reals));
      break;
    case Int:
    case Integers:
      attribute.value = Tensor::from_integers(DType::I64, shape_for(proto.integers), listed(proto.integers));
      break;
    case String:
    case Strings: {
      const Names texts = proto.kind == String ? Names{proto.text} : proto.texts;
      attribute.value = Tensor(DType::U8, shape_for(texts), nullptr);
      attribute.strings.emplace(texts.begin(), texts.end());
      break;
    }
    case OneTensor: attribute.value = call.tensors.read(proto.tensor).load().copy(); break;
    default:
      fail(
          "attribute {} is not a number, a string, a list of either or a tensor, so a custom operator cannot "
          "take it",
          quote(name));
  }
  return attribute;
}

Results import_custom(Builder& b, const Call& call) {
  const auto definition = find_operator(call.node.domain, call.node.op_type);
  if (!definition) fail("its operator has just been unregistered");
  if (call.node.outputs.empty()) fail("a custom operator needs an output");
  CustomNode node = {.name = b.node_name(), .output_count = call.node.outputs.size()};
  for (const auto& [name, proto] : call.attributes)
    node.attributes.push_back(read_attribute(name, *proto, call));
  Values operands;
  Types types;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    node.has_input.push_back(call.has_input(i));
    if (call.has_input(i)) types.push_back(operands.emplace_back(call.input(i)).type());
  }
  const Types results = definition->infer(node, types);
  const Custom op = {definition, std::make_shared<const CustomNode>(std::move(node)), results};
  for (const Type& type : results) {
    for (const Dim size : type.shape)
      call.draft.graph.assume(size, format("node {} would have a negative size", quote(b.node_name())));
  }
  return call.draft.graph.add(op, operands, b.node_name()).outputs();
}

}  // namespace

Importer custom_importer_of(const NodeProto& node) {
  return find_operator(node.domain, node.op_type) ? import_custom : nullptr;
}

}  // namespace ferrule::onnx
