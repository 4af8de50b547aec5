#include "runtime/trace_run.hpp"

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "base/stopwatch.hpp"

namespace ferrule {
namespace {

std::string describe_values(const std::vector<double>& values, size_t most_shown) {
  double least = HUGE_VAL, most = -HUGE_VAL, sum = 0;
  size_t finite = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    least = std::min(least, value), most = std::max(most, value), sum += value;
    ++finite;
  }
  const std::string spread =
      finite == 0 ? ""
                  : format("min {:g}, max {:g}, mean {:g}, ", least, most, sum / static_cast<double>(finite));
  const auto shown = std::span(values).first(std::min(values.size(), most_shown));
  return format("{}{} not finite: {{{}{}}}", spread, values.size() - finite,
                join(shown, ", ", [](double value) { return format("{:g}", value); }),
                shown.size() < values.size() ? ", ..." : "");
}

}  // namespace

void trace_run(Frame& frame, Resources& resources, int64_t level) {
  const Plan& plan = resources.program.plan();
  std::vector<int> last_writer(plan.buffers.size());
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    for (const int buffer : plan.steps[i].outputs) last_writer[buffer] = i;
  }
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Step& step = plan.steps[i];
    const Stopwatch watch;
    frame.run_step(i);
    resources.queue->synchronize();
    const double ms = watch.milliseconds();
    write_log(LogLevel::Info,
              format("Run: {} # {}: {:g}ms", describe_step(plan, i), join(step.node_names, ", ", quote), ms));
    if (level < 2 || !frame.steps()[i].launch) continue;
    const Arguments arguments = frame.segment_at(i).arguments(i);
    for (size_t slot = 0; slot < step.outputs.size(); ++slot) {
      if (last_writer[step.outputs[slot]] != i) {
        write_log(LogLevel::Info,
                  format("  a part of the result that @{} completes", last_writer[step.outputs[slot]]));
        continue;
      }
      const Type& type = plan.buffers[step.outputs[slot]].type;
      const Tensor result(type.dtype, evaluate(type.shape, frame.sizes()));
      resources.queue->download(result.data(), arguments.outputs[slot], result.bytes());
      write_log(LogLevel::Info, "  " + describe_values(result.to_reals(), level == 2 ? 10 : SIZE_MAX));
    }
  }
}

}  // namespace ferrule
