#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "cli/output.hpp"

namespace ferrule::cli {

bool params_command(const Options& options) {
  if (options.edits_graph()) {
    LoadedModel model = load_model(options);
    apply_passes(model.graph, options);
    for (const auto& [name, value] : model.graph.inputs())
      print("{}: {}", shown(name), to_string(value.type()));
    return true;
  }
  // Without importing a node, so that it helps with a model that cannot be imported as it is.
  const DeclaredInputs inputs = declared_inputs(options);
  const SettledShapes settled = settle_shapes(inputs, options.shapes, {});
  for (const onnx::DeclaredInput& input : inputs) {
    const auto shape = settled.shapes.find(input.name);
    print("{}: {}{}", shown(input.name), name_of(input.type.dtype),
          shape == settled.shapes.end() ? "[...]" : to_string(shape->second));
  }
  return true;
}

}  // namespace ferrule::cli
