#include "tune/policy.hpp"

#include <algorithm>

#include "base/settings.hpp"

namespace ferrule {
namespace {

void apply_find_controls(Policy& policy, const Request& request, const Controls& controls) {
  using enum FindEnforce;
  const FindMode mode =
      controls.enforce != None ? FindMode::Normal : controls.mode.value_or(FindMode::DynamicHybrid);
  const bool enforces_search = controls.enforce == Search || controls.enforce == SearchDbUpdate;
  if (request.is_default && controls.mode) policy.effort = std::max(policy.effort, Effort::Find);
  if (enforces_search && (request.is_default || policy.effort == Effort::Find)) policy.effort = Effort::Tune;
  if (controls.enforce == DbClean) policy.effort = std::min(policy.effort, Effort::Find);
  policy.saves = controls.enforce != DbClean;
  policy.tunes_again = controls.enforce == DbUpdate || controls.enforce == SearchDbUpdate;
  if (policy.effort != Effort::Find) return;

  if (mode == FindMode::Fast) policy.effort = Effort::Immediate;
  policy.times_again = mode == FindMode::Normal;
  policy.reads_shipped = mode != FindMode::Normal;
  policy.verifies_shipped = mode == FindMode::TrustVerify || mode == FindMode::TrustVerifyFull;
  if (mode == FindMode::TrustVerify) {
    policy.limits.milliseconds = controls.tuning_ms.value_or(1000);
    policy.limits.patience = controls.patience.value_or(6);
  }
}

}  // namespace

Policy policy_for(const Problem& problem, const Request& request, const Controls& controls) {
  Policy policy = {.effort = request.effort,
                   .limits = {controls.tuning_ms, controls.patience, request.should_stop}};
  if (conv_in(problem)) {
    apply_find_controls(policy, request, controls);
  } else if (request.is_default && is_enabled(Setting::GemmTuning)) {
    policy.effort = Effort::Tune;
  }
  if (policy.effort != Effort::Immediate &&
      (is_enabled(Setting::SkipBenchmarking) || !can_be_raced(problem))) {
    policy.effort = Effort::Immediate;
  }
  return policy;
}

}  // namespace ferrule
