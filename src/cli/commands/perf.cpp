#include "api/generated_inputs.hpp"
#include "api/plan_text.hpp"
#include "api/profile_json.hpp"
#include "base/stopwatch.hpp"
#include "base/write_file.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/report/report.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {
namespace {

/// Runs once at each size, on zeros, and then goes back to the session's own inputs.
std::vector<BindProfile> measure_binds(Session& session, const Options& options) {
  std::vector<BindProfile> binds;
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
      binds.push_back({name, size, stopwatch.milliseconds()});
      session.context.launch();
      session.context.finish();
    }
    session.context.set_inputs(session.inputs);
  }
  return binds;
}

std::string rates_of(const Work& work, double ms) {
  return format("{:.4g} TFLOP/s, {:.4g} GB/s", teraflops(work, ms), gigabytes_per_second(work, ms));
}

void print_work(const Profile& p) {
  const std::string_view scope = p.has_uncounted_bodies ? " (outside the bodies of if and loop)" : "";
  print("Kernels: {}{}", p.kernels, scope);
  print("Work: {:g} GFLOP, {:g} MB{}", p.work.operations / 1e9, p.work.bytes / 1e6, scope);
  print("Achieved: {}{}", rates_of(p.work, p.total.trimmed), scope);
  if (p.roofline)
    print("Floor: {:g}ms, {}% of Total time{}", p.floor_ms, p.overhead_percent(p.floor_ms), scope);
}

void print_report(const Session& session, const Profile& p) {
  for (size_t i = 0; i < p.steps.size(); ++i) {
    const StepProfile& step = p.steps[i];
    // MIGraphX's lines end with the time and its share, and scripts look for them there.
    print("{}{}: {:g}ms, {}%", step_line(session.context, i),
          step.work.bytes > 0 ? format(" ({})", rates_of(step.work, step.ms)) : "", step.ms,
          p.step_percent(step.ms));
  }
  print("\nSummary:");
  for (const GroupProfile& group : p.groups) {
    print("{}: {:g}ms / {} = {:g}ms, {}%", group.name, group.ms, group.count,
          group.ms / static_cast<double>(group.count), p.step_percent(group.ms));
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
  print_work(p);
  for (const auto& [dimension, size, ms] : p.binds)
    print("Bind at {} = {}: {:g}ms", shown(dimension), size, ms);
}

void write_reports(const Profile& profile, const Options& options) {
  if (!options.report_file.empty()) write_file(options.report_file, {report_json(profile)});
  if (!options.trace_file.empty()) write_file(options.trace_file, {trace_of(profile)});
  if (options.html_file.empty()) return;
  const std::string model = options.builtin_model
                                ? "The built-in model"
                                : options.operands[0].substr(options.operands[0].rfind('/') + 1);
  write_file(options.html_file, {page_of(profile, model, join(options.command_line, " "))});
}

}  // namespace

bool perf_command(const Options& options) {
  const auto session = start_session(options);
  const SetupTimes first_setup = session->context.times();
  std::vector<BindProfile> binds = measure_binds(*session, options);
  Profile profile = measure_profile(session->context, {.iterations = options.iterations,
                                                       .batch = options.shapes.batch.value_or(1),
                                                       .detailed = options.detailed,
                                                       .issue = [&] { session->issue(); }});
  profile.import_ms = session->import_ms;
  profile.times_copies = session->offload_copy;
  profile.setup = first_setup;
  profile.binds = std::move(binds);
  print_report(*session, profile);
  write_reports(profile, options);
  if (!options.output_folder.empty()) {
    // What is saved must come from the kind of run that was timed, and not from the steps launched singly.
    session->run();
    save_outputs(*session, options);
  }
  return true;
}

}  // namespace ferrule::cli
