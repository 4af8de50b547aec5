#include "base/activity.hpp"
#include "base/stopwatch.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {

bool time_command(const Options& options) {
  const auto session = start_session(options);
  session->issue();
  session->context.finish();
  Activity activity("timing runs", options.iterations);
  const Stopwatch stopwatch;
  for (int64_t i = 0; i < options.iterations; ++i) {
    session->issue();
    activity.advance();
  }
  session->context.finish();
  print("Total time: {:g}ms", stopwatch.milliseconds() / static_cast<double>(options.iterations));
  save_outputs(*session, options);
  return true;
}

}  // namespace ferrule::cli
