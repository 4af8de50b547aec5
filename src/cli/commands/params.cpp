#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "cli/output.hpp"

namespace ferrule::cli {

bool params_command(const Options& options) {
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
