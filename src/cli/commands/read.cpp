#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "cli/output.hpp"
#include "ops/text.hpp"

namespace ferrule::cli {

bool read_command(const Options& options) {
  LoadedModel model = load_model(options);
  apply_passes(model.graph, options);
  emit_text(print_graph(model.graph), options);
  return true;
}

}  // namespace ferrule::cli
