#include "cli/commands.hpp"
#include "cli/listing/show.hpp"
#include "cli/model.hpp"

namespace ferrule::cli {

bool read_command(const Options& options) {
  LoadedModel model = load_model(options);
  apply_passes(model.graph, options);
  show_graph(model.graph, options);
  return true;
}

}  // namespace ferrule::cli
