// Finds the weights files of a whole model, which one import need not reach.
#include "import/onnx/blame.hpp"
#include "import/onnx/onnx.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/wire.hpp"

namespace ferrule::onnx {
namespace {

struct Locations {
  std::set<std::string> found;

  void add_dense(std::string_view tensor) {
    std::string_view location;
    bool is_external = false;
    for (wire::Reader reader = wire::open(tensor); reader.next();) {
      if (reader.tag_and_type() == wire::delimited(13)) {
        const std::string_view entry = wire::bytes(reader);
        if (wire::find(entry, 1) == "location") location = wire::find(entry, 2);
      } else if (reader.tag_and_type() == wire::varint(14)) {
        is_external = reader.get_int64() == 1;
      } else {
        reader.skip();
      }
    }
    if (is_external) found.emplace(location);
  }

  void add(std::string_view tensor, bool is_sparse) {
    if (!is_sparse) return add_dense(tensor);
    add_dense(wire::find(tensor, 1));
    add_dense(wire::find(tensor, 2));
  }

  void add(const std::vector<AttributeProto>& attributes) {
    for (const AttributeProto& attribute : attributes) {
      add(attribute.tensor, attribute.name == "sparse_value");
      if (attribute.graph) add(*attribute.graph);
    }
  }

  void add(const GraphProto& graph) {
    for (const InitializerProto& initializer : graph.initializers)
      add(initializer.tensor, initializer.is_sparse);
    for (const NodeProto& node : graph.nodes) add(node.attributes);
  }
};

}  // namespace

std::set<std::string> weight_files(const ModelFiles& files) {
  return blaming(files.name(), [&] {
    const ModelProto model = parse_model(files.model()->bytes());
    Locations locations;
    try {
      locations.add(model.graph);
      for (const auto& [name, function] : model.functions) {
        locations.add(function.body);
        locations.add(function.defaults);
      }
    } catch (const protozero::exception&) {
      fail("a tensor is truncated or damaged; download or export the file again");
    }
    return locations.found;
  });
}

}  // namespace ferrule::onnx
