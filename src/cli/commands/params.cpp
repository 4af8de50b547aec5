#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "cli/output.hpp"

namespace ferrule::cli {

bool params_command(const Options& options) {
  const DeclaredInputs inputs = declared_inputs(options);
  const SettledShapes settled = settle_shapes(inputs, options.shapes, {});
  for (const auto& [name, type] : inputs) {
    print("{}: {}", shown(name), to_string(Type{type.dtype, settled.shapes.at(name)}));
  }
  return true;
}

}  // namespace ferrule::cli
