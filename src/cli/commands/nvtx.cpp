#include "base/nvtx.hpp"

#include <cstdlib>

#include "api/plan_text.hpp"
#include "base/log.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {

bool nvtx_command(const Options& options) {
  if (!has_nvtx())
    fail("this build has no NVTX ranges, for lack of the CUDA toolkit; `ferrule perf --trace` needs none");
  if (std::getenv("NVTX_INJECTION64_PATH") == nullptr)
    log(LogLevel::Warning, "no profiler is listening; run this command under `nsys profile` or `ncu --nvtx`");
  const auto session = start_session(options);
  Context& context = session->context;
  session->issue();
  context.finish();

  std::vector<std::string> labels;
  for (size_t step = 0; step < context.steps().size(); ++step) labels.push_back(step_line(context, step));
  {
    // A replay is one launch to the host, so only steps that are issued singly can each have a range.
    const NvtxRange whole("program");
    for (size_t step = 0; step < labels.size(); ++step) {
      const NvtxRange range(labels[step].c_str());
      context.launch_step(step);
    }
    context.finish();
  }
  print("Ranges: the program and its {} steps", labels.size());
  save_outputs(*session, options);
  return true;
}

}  // namespace ferrule::cli
