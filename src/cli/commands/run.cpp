#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {
namespace {

std::string first_values(const Tensor& tensor) {
  constexpr int64_t limit = 10;
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(tensor.size(), limit); ++i) values.push_back(element_text(tensor, i));
  if (tensor.size() > limit) values.emplace_back("...");
  return join(values);
}

}  // namespace

bool run_command(const Options& options) {
  const auto session = start_session(options);
  const Tensors outputs = session->run();
  for (size_t i = 0; i < outputs.size(); ++i) {
    print("{}: {} = {{{}}}", shown(session->program->signature().outputs[i].name), describe(outputs[i]),
          first_values(outputs[i]));
  }
  save_outputs(*session, options);
  return true;
}

}  // namespace ferrule::cli
