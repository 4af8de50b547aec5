#include "cli/profile.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ferrule::cli {
namespace {

double mean_of(std::span<const double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

}  // namespace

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

void summarize(Profile& profile) {
  std::vector<GroupProfile>& groups = profile.groups;
  for (StepProfile& step : profile.steps) {
    step.ms = statistics_of(step.samples).trimmed;
    profile.steps_ms += step.ms;
    auto group = std::ranges::find(groups, step.group, &GroupProfile::name);
    if (group == groups.end()) group = groups.insert(group, {step.group});
    group->ms += step.ms;
    ++group->count;
  }
  std::ranges::sort(groups, std::greater(), &GroupProfile::ms);
  profile.total = statistics_of(profile.runs);
  profile.rate = static_cast<double>(profile.batch) * 1000 / profile.total.trimmed;
  profile.measured_overhead = statistics_of(profile.walks).trimmed;
  profile.calculated_overhead = profile.total.trimmed - profile.steps_ms;
}

}  // namespace ferrule::cli
