#include "api/profile_json.hpp"
#include "base/activity.hpp"
#include "base/printable.hpp"
#include "cli/report/report.hpp"

namespace ferrule::cli {
namespace {

/// More would only repeat the picture, in a file that is slow to open.
constexpr size_t most_runs = 1000, most_passes = 20;

std::string text(std::string_view any) { return json_string(printable(any)); }

/// Thread 0 would be the kernel's idle task to Perfetto.
std::string slice(std::string_view category, std::string_view name, int thread, double start_ms, double ms,
                  std::string_view arguments = "") {
  return format(
      R"({{"ph": "X", "pid": 1, "tid": {}, "cat": "{}", "name": {}, "ts": {:.3f}, "dur": {:.3f}, "args": {{{}}}}})",
      thread + 1, category, text(name), start_ms * 1000, ms * 1000, arguments);
}

std::string title(std::string_view what, std::string_view name) {
  return format(R"({{"ph": "M", "pid": 1, "tid": 1, "name": "{}", "args": {{"name": {}}}}})", what,
                text(name));
}

}  // namespace

std::string trace_of(const Profile& profile) {
  std::vector<std::string> events = {title("process_name", "Ferrule on " + profile.device),
                                     title("thread_name", "main")};
  for (const auto& [name, thread, start_ms, ms] : finished_activities())
    events.push_back(slice("stage", name, thread, start_ms, ms));
  for (size_t i = 0; i < std::min(profile.runs.size(), most_runs); ++i)
    events.push_back(slice("run", "run", 0, profile.run_starts[i], profile.runs[i]));
  for (const StepProfile& step : profile.steps) {
    const std::string facts =
        format(R"("step": {}, "solver": {}, "detail": {}, "nodes": [{}])", text(step.text), text(step.solver),
               text(step.detail), join(step.nodes, ", ", text));
    for (size_t i = 0; i < std::min(step.samples.size(), most_passes); ++i) {
      const double ms = step.samples[i];
      events.push_back(slice("step", step.group, 0, step.starts[i], ms,
                             format(R"({}, "TFLOP/s": {:.4g}, "GB/s": {:.4g})", facts,
                                    teraflops(step.work, ms), gigabytes_per_second(step.work, ms))));
    }
  }
  return format("{{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n{}\n]}}\n", join(events, ",\n"));
}

}  // namespace ferrule::cli
