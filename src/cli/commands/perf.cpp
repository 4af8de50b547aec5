#include "base/stopwatch.hpp"
#include "base/write_file.hpp"
#include "cli/commands.hpp"
#include "cli/generate.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {
namespace {

/// "conv_relu<f16(1x56x56x64, 64x3x3x64)>".
std::string detailed_group(const Plan& plan, const Step& step, const Bindings& bindings) {
  const auto sizes = [&](int buffer) {
    return join(evaluate(plan.buffers[buffer].type.shape, bindings), "x");
  };
  return format("{}<{}({})>", step.group, name_of(plan.buffers[step.outputs[0]].type.dtype),
                join(step.inputs, ", ", sizes));
}

Profile describe_session(const Session& session, const Options& options) {
  const Program& program = *session.program;
  Profile profile = {.target = std::string(program.target().name()),
                     .device = program.target().device().description(),
                     .import_ms = session.import_ms,
                     .setup = session.context.times(),
                     .weight_bytes = session.context.weight_bytes(),
                     .scratch_bytes = session.context.scratch_bytes(),
                     .batch = options.shapes.batch.value_or(1)};
  const Plan& plan = program.plan();
  const Bindings& bindings = session.context.sizes();
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const auto& [launch, solver, ranking] = session.context.steps()[i];
    profile.steps.push_back({.text = describe_step(plan, i),
                             .group = options.detailed ? detailed_group(plan, step, bindings) : step.group,
                             .solver = std::string(solver),
                             .detail = launch ? launch->detail() : "",
                             .nodes = step.node_names});
  }
  return profile;
}

/// Runs once at each size, on zeros, and then goes back to the session's own inputs.
void measure_binds(Session& session, const Options& options, Profile& profile) {
  const Signature& signature = session.program->signature();
  for (const auto& [name, sizes] : options.bind_sizes) {
    Bindings bindings = signature.bind(session.inputs);
    if (!bindings.contains(name))
      fail("--bind-at: no dimension named {} is open; give it a range", quote(name));
    for (const int64_t size : sizes) {
      bindings[name] = size;
      Tensors inputs;
      for (const Signature::Entry& input : signature.inputs)
        inputs.push_back(filled_tensor(input.type.dtype, evaluate(input.type.shape, bindings), 0));
      const Stopwatch stopwatch;
      session.context.set_inputs(inputs);
      profile.binds.push_back({name, size, stopwatch.milliseconds()});
      session.context.launch();
      session.context.finish();
    }
    session.context.set_inputs(session.inputs);
  }
}

void measure(Session& session, int64_t iterations, Profile& profile) {
  Context& context = session.context;
  session.issue();
  context.finish();
  for (int64_t i = 0; i < iterations; ++i) {
    const Stopwatch stopwatch;
    session.issue();
    context.finish();
    profile.runs.push_back(stopwatch.milliseconds());
  }
  for (int64_t i = 0; i < iterations; ++i) {
    for (size_t step = 0; step < profile.steps.size(); ++step) {
      const Stopwatch stopwatch;
      context.launch_step(step);
      context.finish();
      profile.steps[step].samples.push_back(stopwatch.milliseconds());
    }
  }
  for (int64_t i = 0; i < iterations; ++i) {
    const Stopwatch stopwatch;
    context.walk_steps();
    profile.walks.push_back(stopwatch.milliseconds());
  }
}

void print_report(const Session& session, const Profile& p) {
  for (size_t i = 0; i < p.steps.size(); ++i) {
    print("{}: {:g}ms, {}%", session.step_line(i), p.steps[i].ms, p.step_percent(p.steps[i].ms));
  }
  print("\nSummary:");
  for (const auto& [name, ms, count] : p.groups) {
    print("{}: {:g}ms / {} = {:g}ms, {}%", name, ms, count, ms / static_cast<double>(count),
          p.step_percent(ms));
  }
  print("\nBatch size: {}", p.batch);
  print("Rate: {:g} inferences/sec", p.rate);
  print("Total time: {:g}ms", p.total.trimmed);
  print("Min time: {:g}ms", p.total.min);
  print("Max time: {:g}ms", p.total.max);
  print("Mean time: {:g}ms", p.total.mean);
  print("Median time: {:g}ms", p.total.median);
  print("Percentile(99%) time: {:g}ms", p.total.p99);
  print("Total instructions time: {:g}ms", p.steps_ms);
  print("Overhead time: {:g}ms, {:g}ms", p.measured_overhead, p.calculated_overhead);
  print("Overhead: {}%, {}%", p.overhead_percent(p.measured_overhead),
        p.overhead_percent(p.calculated_overhead));
  print("Percentiles (90%, 95%, 99%): ({:g}ms, {:g}ms, {:g}ms)", p.total.p90, p.total.p95, p.total.p99);
  for (const auto& [dimension, size, ms] : p.binds)
    print("Bind at {} = {}: {:g}ms", shown(dimension), size, ms);
}

}  // namespace

bool perf_command(const Options& options) {
  const auto session = start_session(options);
  Profile profile = describe_session(*session, options);
  measure_binds(*session, options, profile);
  measure(*session, options.iterations, profile);
  summarize(profile);
  print_report(*session, profile);
  if (!options.report_file.empty()) write_file(options.report_file, {report_json(profile)});
  if (!options.output_folder.empty()) {
    // What is saved must come from the kind of run that was timed, and not from the steps launched singly.
    session->run();
    save_outputs(*session, options);
  }
  return true;
}

}  // namespace ferrule::cli
