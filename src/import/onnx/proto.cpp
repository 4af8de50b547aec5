// The field numbers are those of onnx.proto.
#include "import/onnx/proto.hpp"

#include "base/error.hpp"
#include "import/onnx/foreign_file.hpp"
#include "import/onnx/wire.hpp"

namespace ferrule::onnx {
namespace {

using wire::bytes;
using wire::delimited;
using wire::Reader;
using wire::varint;

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

void parse_opset(Reader reader, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): domain = canonical_domain(bytes(reader)); break;
      case varint(2): version = reader.get_int64(); break;
      default: reader.skip();
    }
  }
  opsets[domain] = version;
}

std::vector<DimensionProto> parse_shape(Reader reader) {
  std::vector<DimensionProto> shape;
  while (reader.next(1, wire::Encoding::length_delimited)) {
    check_rank(shape.size() + 1);
    DimensionProto& dimension = shape.emplace_back();
    for (Reader field = reader.get_message(); field.next();) {
      switch (field.tag_and_type()) {
        case varint(1): dimension.size = field.get_int64(); break;
        case delimited(2): dimension.name = bytes(field); break;
        default: field.skip();
      }
    }
  }
  return shape;
}

/// Counts what it builds, since two bytes of a file can stand for a far larger structure.
class Parser {
 public:
  /// Nothing if the graph or the opsets are missing.
  std::optional<ModelProto> model(Reader reader) {
    ModelProto model;
    bool has_graph = false;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(7): model.graph = graph(reader.get_message(), 0), has_graph = true; break;
        case delimited(8): parse_opset(reader.get_message(), model.opsets); break;
        case delimited(25): model.functions.insert(function(reader.get_message())); break;
        default: reader.skip();
      }
    }
    if (!has_graph || model.opsets.empty()) return std::nullopt;
    return model;
  }

 private:
  void count() { check_part_count(++parts_); }

  GraphProto graph(Reader reader, int depth) {
    check_nesting(depth);
    GraphProto graph;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): graph.nodes.push_back(node(reader.get_message(), depth)); break;
        case delimited(5): graph.initializers.push_back(initializer(bytes(reader))); break;
        case delimited(11): graph.inputs.push_back(value_info(bytes(reader))); break;
        case delimited(12):
          graph.outputs.push_back(graph.output_types.emplace_back(value_info(bytes(reader))).name);
          break;
        case delimited(15): graph.initializers.push_back(sparse_initializer(bytes(reader))); break;
        default: reader.skip();
      }
    }
    return graph;
  }

  std::pair<Names, FunctionProto> function(Reader reader) {
    count();
    std::string_view domain, name, overload;
    FunctionProto function;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): name = bytes(reader); break;
        case delimited(4): count(), function.body.inputs.push_back({.name = bytes(reader)}); break;
        case delimited(5): function.body.outputs.push_back(bytes(reader)); break;
        case delimited(7): function.body.nodes.push_back(node(reader.get_message(), 0)); break;
        case delimited(9): parse_opset(reader.get_message(), function.opsets); break;
        case delimited(10): domain = canonical_domain(bytes(reader)); break;
        case delimited(11): function.defaults.push_back(attribute(reader.get_message(), 0)); break;
        case delimited(13): overload = bytes(reader); break;
        default: reader.skip();
      }
    }
    return {Names{domain, name, overload}, std::move(function)};
  }

  NodeProto node(Reader reader, int depth) {
    count();
    NodeProto node;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): node.inputs.push_back(bytes(reader)); break;
        case delimited(2): node.outputs.push_back(bytes(reader)); break;
        case delimited(3): node.name = bytes(reader); break;
        case delimited(4): node.op_type = bytes(reader); break;
        case delimited(5): node.attributes.push_back(attribute(reader.get_message(), depth)); break;
        case delimited(7): node.domain = canonical_domain(bytes(reader)); break;
        case delimited(8): node.overload = bytes(reader); break;
        default: reader.skip();
      }
    }
    return node;
  }

  AttributeProto attribute(Reader reader, int depth) {
    count();
    AttributeProto attribute;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): attribute.name = bytes(reader); break;
        case wire::fixed32(2):
        case wire::fixed32(7): attribute.reals.push_back(reader.get_float()); break;
        case delimited(7):
          for (float value : reader.get_packed_float()) attribute.reals.push_back(value);
          break;
        case varint(3):
        case varint(8):
        case delimited(8):
          wire::each_integer(reader, [&](int64_t value) { attribute.integers.push_back(value); });
          break;
        case delimited(4): attribute.text = bytes(reader); break;
        case delimited(5):
        case delimited(22): attribute.tensor = bytes(reader); break;
        case delimited(6):
          attribute.graph = std::make_shared<GraphProto>(graph(reader.get_message(), depth + 1));
          break;
        case delimited(9): count(), attribute.texts.push_back(bytes(reader)); break;
        case delimited(14): attribute.type = bytes(reader), parse_type(attribute.type); break;
        case varint(20): attribute.kind = reader.get_int64(); break;
        case delimited(21): attribute.reference = bytes(reader); break;
        default: reader.skip();
      }
    }
    return attribute;
  }

  InitializerProto initializer(std::string_view tensor) {
    count();
    return {wire::find(tensor, 8), tensor};
  }

  /// It bears the name of its values.
  InitializerProto sparse_initializer(std::string_view sparse) {
    return {initializer(wire::find(sparse, 1)).name, sparse, true};
  }

  ValueInfoProto value_info(std::string_view message) {
    count();
    ValueInfoProto info = parse_type(wire::find(message, 2));
    info.name = wire::find(message, 1);
    return info;
  }

  int64_t parts_ = 0;
};

}  // namespace

ValueInfoProto parse_type(std::string_view message) {
  const auto unwrap = [&](uint32_t field) {
    const std::string_view wrapper = wire::find(message, field);
    if (wrapper.data() != nullptr) message = wire::find(wrapper, 1);
    return wrapper.data() != nullptr;
  };
  ValueInfoProto info;
  info.is_optional = unwrap(9);
  info.is_sequence = unwrap(4);
  for (Reader reader = wire::open(wire::find(message, 1)); reader.next();) {
    switch (reader.tag_and_type()) {
      case varint(1): info.element_type = reader.get_int64(); break;
      case delimited(2): info.shape = parse_shape(reader.get_message()); break;
      default: reader.skip();
    }
  }
  return info;
}

const FunctionProto* ModelProto::callee(const NodeProto& node) const {
  const auto found = functions.find({node.domain, node.op_type, node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

ModelProto parse_model(std::string_view bytes) {
  bool ends_early = true;
  try {
    if (auto model = Parser().model(wire::open(bytes))) return std::move(*model);
  } catch (const protozero::exception& error) {
    ends_early = dynamic_cast<const protozero::end_of_buffer_exception*>(&error) != nullptr;
  }
  if (const std::string_view kind = explain_foreign_file(bytes); !kind.empty()) fail("{}", kind);
  // Every writer starts with the IR version, and then a field of a higher number.
  const bool starts_as_onnx = bytes[0] == varint(1) && (bytes.size() < 3 || bytes[2] > '\x11');
  if (!starts_as_onnx) fail("this is not an ONNX model; name a .onnx file, as torch.onnx.export writes");
  fail("the model is {} ({} bytes); download or export it again",
       ends_early ? "truncated or damaged" : "damaged", bytes.size());
}

}  // namespace ferrule::onnx
