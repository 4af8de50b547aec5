#include <protozero/pbf_writer.hpp>

#include "base/printable.hpp"
#include "cli/listing/listing.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::cli {
namespace {

using Message = protozero::pbf_writer;

// The numbers that onnx.proto gives to the fields that are written here.
namespace model {
enum { IrVersion = 1, Producer = 2, Graph = 7, Opset = 8 };
}
namespace opset {
enum { Domain = 1, Version = 2 };
}
namespace graph {
enum { Node = 1, Name = 2, Initializer = 5, Input = 11, Output = 12, ValueInfo = 13 };
}
namespace node {
enum { Input = 1, Output = 2, Name = 3, OpType = 4, Attribute = 5, Domain = 7 };
}
namespace attribute {
enum { Name = 1, Text = 4, Graph = 6, Type = 20, TextType = 3, GraphType = 5 };
}
namespace tensor {
enum { Dims = 1, DataType = 2, Name = 8 };
}
namespace value {
enum { Name = 1, Type = 2, TensorType = 1, ElementType = 1, Shape = 2, Dim = 1, Size = 1, Symbol = 2 };
}

constexpr const char* domain = "ferrule";

void write_value(Message message, const std::string& name, const Type& type) {
  message.add_string(value::Name, name);
  Message any_type(message, value::Type);
  Message tensor_type(any_type, value::TensorType);
  tensor_type.add_int32(value::ElementType, onnx::element_code(type.dtype));
  std::string shape;
  Message axes(shape);
  for (const Dim size : type.shape) {
    Message axis(axes, value::Dim);
    if (size.is_constant()) {
      axis.add_int64(value::Size, size.value());
    } else {
      axis.add_string(value::Symbol, to_string(size));
    }
  }
  // A nested writer would drop a scalar's empty shape.
  tensor_type.add_message(value::Shape, shape);
}

void write_constant(Message message, const std::string& name, const Type& type) {
  for (const Dim size : type.shape) message.add_int64(tensor::Dims, size.constant().value_or(0));
  message.add_int32(tensor::DataType, onnx::element_code(type.dtype));
  message.add_string(tensor::Name, name);
}

class GraphWriter {
 public:
  /// The prefix keeps a body's values apart from those around it.
  GraphWriter(const Listing& listing, std::string prefix) : listing_(listing), prefix_(std::move(prefix)) {}

  void write(Message message) const {
    message.add_string(graph::Name, prefix_.empty() ? "model" : prefix_);
    for (size_t i = 0; i < listing_.items.size(); ++i) {
      const Item& item = listing_.items[i];
      if (item.kind == Item::Kind::Constant) {
        write_constant({message, graph::Initializer}, name_of({i, 0}), item.types[0]);
        continue;
      }
      if (item.kind != Item::Kind::Input) write_node({message, graph::Node}, i);
      const protozero::pbf_tag_type list = item.kind == Item::Kind::Input    ? graph::Input
                                           : item.kind == Item::Kind::Output ? graph::Output
                                                                             : graph::ValueInfo;
      for (int result = 0; result < std::ssize(item.types); ++result)
        write_value({message, list}, name_of({i, result}), item.types[result]);
    }
  }

 private:
  std::string name_of(ItemResult operand) const {
    const Item& item = listing_.items[operand.item];
    const std::string place = format("{}%{}", prefix_, operand.item);
    if (item.kind == Item::Kind::Input || item.kind == Item::Kind::Output)
      return format("{} {}", printable(item.names[0]), place);
    return item.types.size() > 1 ? format("{}.{}", place, operand.result) : place;
  }

  void write_node(Message message, size_t i) const {
    const Item& item = listing_.items[i];
    for (const ItemResult operand : item.operands) message.add_string(node::Input, name_of(operand));
    for (int result = 0; result < std::ssize(item.types); ++result)
      message.add_string(node::Output, name_of({i, result}));
    message.add_string(node::Name, join(item.names, ", ", printable));
    message.add_string(node::OpType, item.op);
    message.add_string(node::Domain, domain);
    if (!item.detail.empty()) {
      Message detail(message, node::Attribute);
      detail.add_string(attribute::Name, "detail");
      detail.add_string(attribute::Text, item.detail);
      detail.add_enum(attribute::Type, attribute::TextType);
    }
    for (size_t body = 0; body < item.bodies.size(); ++body) {
      Message nested(message, node::Attribute);
      nested.add_string(attribute::Name, format("body{}", body));
      nested.add_enum(attribute::Type, attribute::GraphType);
      GraphWriter(item.bodies[body], format("{}{}.{}/", prefix_, i, body)).write({nested, attribute::Graph});
    }
  }

  const Listing& listing_;
  std::string prefix_;
};

}  // namespace

std::string to_onnx(const Listing& listing) {
  std::string bytes;
  Message message(bytes);
  message.add_int64(model::IrVersion, 10);
  message.add_string(model::Producer, "Ferrule");
  GraphWriter(listing, "").write({message, model::Graph});
  {
    Message operators(message, model::Opset);
    operators.add_string(opset::Domain, domain);
    operators.add_int64(opset::Version, 1);
  }
  return bytes;
}

}  // namespace ferrule::cli
