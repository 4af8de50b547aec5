#include "api/compile.hpp"

#include "api/conv_commands.hpp"
#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/settings.hpp"
#include "base/stopwatch.hpp"
#include "fuse/fuse.hpp"
#include "ops/control.hpp"
#include "passes/pipeline.hpp"
#include "passes/raise.hpp"
#include "plan/plan_builder.hpp"
#include "plan/waves.hpp"
#include "runtime/model_cache.hpp"
#include "target/cpu/cpu.hpp"
#include "target/cuda/cuda.hpp"
#include "target/ref/ref.hpp"

namespace ferrule {
namespace {

std::shared_ptr<Target> the_gpu() {
  static const std::shared_ptr<Target> target = [] {
    const Activity activity("starting the GPU");
    return cuda::make_gpu_target();
  }();
  return target;
}

std::shared_ptr<Target> the_emulator() {
  static const std::shared_ptr<Target> target = cuda::make_emulated_target();
  return target;
}

Plan make_plan(Graph graph, const Target& target, bool is_reference, PassOptions passes) {
  // The reference runs the graph as imported, unless it is asked for another precision.
  if (!is_reference || passes.precision || passes.low_precision.contractions ||
      passes.low_precision.weights) {
    optimize(graph, passes);
  } else {
    restore_log_softmax(graph);
  }
  Plan plan = is_reference ? plan_node_by_node(graph) : fuse(graph, target, passes.fast_math);
  if (target.overlaps_steps()) form_waves(plan);
  passes.narrow_io = false;
  passes.calibration.ranges.clear();  // A body's nodes may repeat the names.
  for (Step& step : plan.steps) {
    if (!step.control()) continue;
    for (const Body& body : bodies_of(*step.control()))
      step.bodies.push_back(make_plan(body->clone(), target, is_reference, passes));
  }
  return plan;
}

PassOptions pass_options(const Target& target, const CompileOptions& options) {
  return {
      .precision = options.precision,
      .narrow_io = options.narrow_io,
      .low_precision = options.low_precision,
      .calibration = options.calibration,
      .fast_math = options.fast_math,
      .channel_alignment = target.channel_alignment(),
      .types_pooled_by_convolution = target.types_pooled_by_convolution(),
      .claims = [&](const Node& node) { return has_solver(node, target, options.fast_math); },
  };
}

}  // namespace

std::shared_ptr<Target> open_target(TargetKind kind, int threads) {
  switch (kind) {
    case TargetKind::Ref: return make_ref_target(threads);
    case TargetKind::Cpu: return make_cpu_target(threads);
    case TargetKind::Gpu: return is_enabled(Setting::GpuEmulate) ? the_emulator() : the_gpu();
    case TargetKind::Emulated: return the_emulator();
    case TargetKind::Best: try { return the_gpu();
      } catch (const InputError& missing) {
        log(LogLevel::Info, "Using the CPU ({})", missing.what());
        return make_cpu_target(threads);
      }
  }
  FERRULE_UNREACHABLE();
}

std::shared_ptr<const Program> compile(Graph graph, const CompileOptions& options) {
  const Stopwatch watch;
  std::shared_ptr<Target> target = open_target(options.target, options.threads);
  return compile(std::move(graph), options, std::move(target), std::make_shared<ModelCache>(),
                 {.start_device = watch.milliseconds()});
}

std::shared_ptr<const Program> compile(Graph graph, const CompileOptions& options,
                                       std::shared_ptr<Target> target, std::shared_ptr<ModelCache> cache,
                                       SetupTimes so_far) {
  const Activity activity("compiling");
  const ThreadLimit limit(options.threads);
  const Stopwatch watch;
  auto log_open_convolutions =
      is_enabled(Setting::LogConvCommands) ? log_conv_commands(graph, options.precision) : nullptr;
  Plan plan =
      make_plan(std::move(graph), *target, options.target == TargetKind::Ref, pass_options(*target, options));
  so_far.compile += watch.milliseconds();
  auto program = std::make_shared<Program>(std::move(plan), std::move(target), std::move(cache),
                                           options.threads, options.exhaustive_tune, so_far);
  program->watch_binds(std::move(log_open_convolutions));
  return program;
}

}  // namespace ferrule
