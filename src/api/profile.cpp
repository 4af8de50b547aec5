#include "api/profile.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/activity.hpp"
#include "base/progress.hpp"

namespace ferrule {
namespace {

double mean_of(std::span<const double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

/// "conv_relu<f16(1x56x56x64, 64x3x3x64)>".
std::string detailed_group(const Plan& plan, const Step& step, const Bindings& bindings) {
  const auto sizes = [&](int buffer) {
    return join(evaluate(plan.buffers[buffer].type.shape, bindings), "x");
  };
  return format("{}<{}({})>", step.group, name_of(plan.buffers[step.outputs[0]].type.dtype),
                join(step.inputs, ", ", sizes));
}

Profile describe_program(Context& context, bool detailed) {
  const Program& program = context.program();
  const Target& target = program.target();
  Profile profile = {.target = std::string(target.name()),
                     .device = target.device().description(),
                     .setup = context.times(),
                     .weight_bytes = context.weight_bytes(),
                     .scratch_bytes = context.scratch_bytes()};
  if (target.name() != "ref") profile.roofline = target.roofline();
  const Plan& plan = program.plan();
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const BoundStep& bound = context.steps()[i];
    StepProfile& described = profile.steps.emplace_back(
        StepProfile{.text = describe_step(plan, i),
                    .group = detailed ? detailed_group(plan, step, context.sizes()) : step.group,
                    .solver = std::string(bound.solver),
                    .detail = bound.launch ? bound.launch->detail() : "",
                    .nodes = step.node_names,
                    .work = work_of(plan, step, context.sizes()),
                    .kernels = context.count_kernels(i)});
    profile.has_uncounted_bodies |= !step.bodies.empty();
    if (!profile.roofline) continue;
    described.peak_rate = peak_rate(*profile.roofline, described.work, step.problem.fast_math);
    described.floor_ms = std::max(described.work.operations / described.peak_rate,
                                  described.work.bytes / profile.roofline->bytes_per_ms);
  }
  return profile;
}

void take_sample(Samples& samples, Samples& starts, const auto& work) {
  const double start = clock_ms();
  work();
  const double end = clock_ms();
  samples.push_back(end - start);
  starts.push_back(start);
}

void repeat(const char* name, int64_t count, const auto& work) {
  Activity activity(name, count);
  for (int64_t i = 0; i < count; ++i) {
    checkpoint("profiling");
    work();
    activity.advance();
  }
}

void add_to(Work& sum, const Work& more) {
  sum.operations += more.operations;
  sum.bytes += more.bytes;
}

void summarize(Profile& profile) {
  std::vector<GroupProfile>& groups = profile.groups;
  for (StepProfile& step : profile.steps) {
    step.ms = statistics_of(step.samples).trimmed;
    profile.steps_ms += step.ms;
    profile.floor_ms += step.floor_ms;
    add_to(profile.work, step.work);
    profile.kernels += step.kernels;
    auto group = std::ranges::find(groups, step.group, &GroupProfile::name);
    if (group == groups.end()) group = groups.insert(group, {step.group});
    group->ms += step.ms;
    ++group->count;
    add_to(group->work, step.work);
    group->floor_ms += step.floor_ms;
  }
  std::ranges::sort(groups, std::greater(), &GroupProfile::ms);
  profile.total = statistics_of(profile.runs);
  profile.rate = static_cast<double>(profile.batch) * 1000 / profile.total.trimmed;
  profile.measured_overhead = statistics_of(profile.walks).trimmed;
  profile.calculated_overhead = profile.total.trimmed - profile.steps_ms;
}

}  // namespace

double teraflops(const Work& work, double ms) { return ms > 0 ? work.operations / ms / 1e9 : 0; }
double gigabytes_per_second(const Work& work, double ms) { return ms > 0 ? work.bytes / ms / 1e6 : 0; }

Statistics statistics_of(Samples samples) {
  std::ranges::sort(samples);
  const size_t n = samples.size();
  const auto percentile = [&](size_t p) { return samples[p * (n - 1) / 100]; };
  return {.trimmed = mean_of(std::span(samples).subspan(n / 4, n - n / 4 * 2)),
          .min = samples.front(),
          .max = samples.back(),
          .mean = mean_of(samples),
          .median = (samples[(n - 1) / 2] + samples[n / 2]) / 2,
          .p90 = percentile(90),
          .p95 = percentile(95),
          .p99 = percentile(99)};
}

int64_t Profile::step_percent(double ms) const {
  return steps_ms > 0 ? std::llround(std::ceil(ms / steps_ms * 100)) : 0;
}

int64_t Profile::overhead_percent(double ms) const {
  return total.trimmed > 0 ? std::llround(ms * 100 / total.trimmed) : 0;
}

Profile measure_profile(Context& context, const ProfileOptions& options) {
  const auto run = [&] {
    options.issue ? options.issue() : context.launch();
    context.finish();
  };
  // The warm-up also binds the steps whose sizes the data decides.
  repeat("warming up", 1, run);
  Profile profile = describe_program(context, options.detailed);
  profile.batch = options.batch;

  repeat("timing runs", options.iterations, [&] { take_sample(profile.runs, profile.run_starts, run); });
  repeat("timing steps", options.iterations, [&] {
    for (size_t step = 0; step < profile.steps.size(); ++step) {
      take_sample(profile.steps[step].samples, profile.steps[step].starts, [&] {
        context.launch_step(step);
        context.finish();
      });
    }
  });
  Samples walk_starts;
  repeat("timing the overhead", options.iterations,
         [&] { take_sample(profile.walks, walk_starts, [&] { context.walk_steps(); }); });
  summarize(profile);
  return profile;
}

}  // namespace ferrule
