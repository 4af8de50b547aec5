#include "import/tf/tf.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace ferrule::cli {

bool tf_command(const Options& /*options*/) {
  print("{}", join(tf::supported_operators(), "\n"));
  return true;
}

}  // namespace ferrule::cli
