#include "cli/commands.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {

bool compile_command(const Options& options) {
  Options with_plan = options;
  with_plan.text = !options.saves_program();
  start_session(with_plan);
  return true;
}

}  // namespace ferrule::cli
