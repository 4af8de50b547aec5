#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {

bool run_command(const Options& options) {
  const auto session = start_session(options);
  const Tensors outputs = session->run();
  for (size_t i = 0; i < outputs.size(); ++i) {
    print("{}: {} = {}", shown(session->program->signature().outputs[i].name), describe(outputs[i]),
          elements_text(outputs[i], 10));
  }
  save_outputs(*session, options);
  return true;
}

}  // namespace ferrule::cli
