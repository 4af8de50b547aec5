// The field numbers are those of graph.proto, node_def.proto, attr_value.proto and tensor_shape.proto.
#include "import/tf/graph_def.hpp"

#include "import/onnx/foreign_file.hpp"
#include "import/onnx/wire.hpp"
#include "import/tf/other_forms.hpp"

namespace ferrule::tf {
namespace {

namespace wire = onnx::wire;
using wire::bytes;
using wire::delimited;
using wire::Reader;
using wire::varint;

/// An AttrValue, or the list in one: their fields have the same numbers.
void parse_value(Reader reader, AttributeProto& attribute) {
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(2): attribute.text = bytes(reader); break;
      case varint(3):
      case varint(5):
      case varint(6):
      case delimited(3):
        wire::each_integer(reader, [&](int64_t value) { attribute.integers.push_back(value); });
        break;
      case wire::fixed32(4): attribute.reals.push_back(reader.get_float()); break;
      case delimited(7):
      case delimited(8): attribute.tensor = bytes(reader); break;
      default: reader.skip();
    }
  }
}

AttributeProto parse_attribute(std::string_view entry) {
  AttributeProto attribute{.name = wire::find(entry, 1)};
  const std::string_view value = wire::find(entry, 2);
  parse_value(wire::open(value), attribute);
  parse_value(wire::open(wire::find(value, 1)), attribute);
  return attribute;
}

NodeProto parse_node(Reader reader, int64_t& parts) {
  NodeProto node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): node.name = bytes(reader); break;
      case delimited(2): node.op_type = bytes(reader); break;
      case delimited(3): node.inputs.push_back(bytes(reader)); break;
      case delimited(5):
        onnx::check_part_count(++parts);
        node.attributes.push_back(parse_attribute(bytes(reader)));
        break;
      default: reader.skip();
    }
  }
  return node;
}

GraphDef parse_graph(Reader reader) {
  GraphDef graph;
  int64_t parts = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1):
        onnx::check_part_count(++parts);
        graph.nodes.push_back(parse_node(reader.get_message(), parts));
        break;
      case delimited(4):
        if (Reader versions = reader.get_message(); versions.next(1, wire::Encoding::varint)) {
          graph.producer = versions.get_int64();
        }
        break;
      default: reader.skip();
    }
  }
  return graph;
}

}  // namespace

bool starts_as_graph_def(std::string_view bytes) try {
  if (!bytes.starts_with(static_cast<char>(delimited(1)))) return false;
  // The node's length is not checked, so that a truncated graph is still known for one.
  const char *next = bytes.data() + 1, *const end = bytes.data() + bytes.size();
  protozero::skip_varint(&next, end);
  Reader node = wire::open({next, end});
  if (!node.next() || node.tag_and_type() != delimited(1)) return false;
  node.skip();
  return node.next() && node.tag_and_type() == delimited(2);
} catch (const protozero::exception&) {
  return false;
}

GraphDef parse_graph_def(std::string_view bytes) {
  if (const std::string form = explain_other_form(bytes); !form.empty()) fail("{}", form);
  try {
    GraphDef graph = parse_graph(wire::open(bytes));
    if (!graph.nodes.empty() && !graph.nodes[0].op_type.empty()) return graph;
  } catch (const protozero::exception&) {
    if (starts_as_graph_def(bytes)) {
      fail("the graph is truncated or damaged ({} bytes); download or freeze it again", bytes.size());
    }
  }
  if (const std::string_view kind = onnx::explain_foreign_file(bytes); !kind.empty()) fail("{}", kind);
  fail("this is not a TensorFlow GraphDef; name a frozen graph, as tf.io.write_graph writes");
}

std::optional<std::vector<onnx::DimensionProto>> parse_shape(std::string_view message) try {
  std::vector<onnx::DimensionProto> shape;
  for (Reader reader = wire::open(message); reader.next();) {
    switch (reader.tag_and_type()) {
      case delimited(2): {
        onnx::check_rank(shape.size() + 1);
        const std::string_view dimension = bytes(reader);
        Reader size = wire::open(dimension);
        shape.push_back(
            {size.next(1, wire::Encoding::varint) ? size.get_int64() : 0, wire::find(dimension, 2)});
        break;
      }
      case varint(3):
        if (reader.get_int64() != 0) return std::nullopt;
        break;
      default: reader.skip();
    }
  }
  return shape;
} catch (const protozero::exception&) {
  fail("the shape is damaged; download or freeze the graph again");
}

}  // namespace ferrule::tf
