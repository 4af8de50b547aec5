#include <algorithm>
#include <array>
#include <unordered_map>

#include "api/plan_text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {
namespace {

/// What solvers say of a problem of another kind than theirs, which tells the reader nothing.
constexpr std::array other_kinds = std::to_array<std::string_view>({
    "another operator",
    "not a convolution",
    "not a matrix product",
    "not a region or a matrix product",
    "not attention",
    "takes only single operators on dense buffers",
});

/// A line for each solver that could have had the step. Empty where there was nothing to choose.
std::string explain_choice(const BoundStep& step, bool is_contraction) {
  const std::vector<Candidate>& candidates = step.ranking->candidates;
  const auto chosen = std::ranges::find(candidates, step.solver,
                                        [](const Candidate& candidate) { return candidate.solver->name(); });
  std::vector<std::string> lines;
  const auto add = [&](std::string_view outcome, std::string_view text) {
    lines.push_back(format("  {:<9}{}\n", outcome, one_line(text)));
  };
  for (auto candidate = candidates.begin(); candidate != candidates.end(); ++candidate) {
    add(candidate < chosen    ? "declined"
        : candidate == chosen ? "chosen"
                              : "lost",
        is_contraction ? describe_candidate(*candidate)
                       : format("{}: by the target's order of preference", candidate->solver->name()));
  }
  for (const auto& [solver, reason, by_setting] : step.ranking->exclusions) {
    if (std::ranges::count(other_kinds, reason) > 0) continue;
    add(by_setting ? "excluded" : "refused", format("{}: {}", solver->name(), reason));
  }
  return lines.size() > 1 || is_contraction ? join(lines, "") : "";
}

}  // namespace

bool explain_command(const Options& options) {
  const auto session = start_session(options);
  const std::vector<BoundStep>& steps = session->context.steps();
  std::unordered_map<std::string, size_t> first_with;
  for (size_t i = 0; i < steps.size(); ++i) {
    print("{}", step_line(session->context, i));
    print_text(describe_bodies(session->program->plan().steps[i]));
    if (!steps[i].ranking) continue;
    const Problem& problem = session->program->plan().steps[i].problem;
    const std::string text = explain_choice(steps[i], is_contraction(problem));
    const size_t first = first_with.try_emplace(text, i).first->second;
    print_text(first == i || text.empty() ? text : format("  as @{}\n", first));
  }
  return true;
}

}  // namespace ferrule::cli
