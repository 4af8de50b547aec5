#include "base/settings.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace ferrule::cli {

bool settings_command(const Options& /*options*/) {
  print_text(describe_settings());
  return true;
}

}  // namespace ferrule::cli
