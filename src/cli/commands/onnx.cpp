#include "import/onnx/onnx.hpp"

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace ferrule::cli {

bool onnx_command(const Options& /*options*/) {
  print("{}", join(onnx::supported_operators(), "\n"));
  return true;
}

}  // namespace ferrule::cli
