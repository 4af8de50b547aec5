#include "tune/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "base/log.hpp"
#include "base/settings.hpp"
#include "database/database.hpp"
#include "tune/policy.hpp"

namespace ferrule {
namespace {

/// No cost model is wrong by this factor, so a solver estimated that far behind the best time is not timed.
constexpr double hopeless_factor = 10;
/// Below this, timing a solver costs next to nothing whatever its chances.
constexpr double negligible_ms = 0.1;
constexpr double cutoff_ms = 5;
/// A final is for candidates this close to the best, and for the default unless it is clearly beaten.
constexpr double close_factor = 1.1, clear_factor = 1.5;
constexpr size_t most_finalists = 4;
/// The configuration of a record that bars its solver, so that no estimate brings it back.
constexpr std::string_view wrong_output = "wrong output";

/// How far a shipped time may be off under TRUST_VERIFY.
double verified_factor() {
  return 1 + static_cast<double>(integer_setting(Setting::VerifyTolerancePct).value_or(15)) / 100;
}

struct Entrant {
  Candidate candidate;
  double estimate_ms = 0;
  bool is_tuned = false;
  /// Over the implied size limit: used only if nothing else works.
  bool is_reserve = false;
  bool has_declined = false;
  /// How it failed the check in this search.
  std::optional<std::string> wrongness = std::nullopt;

  const Solver& solver() const { return *candidate.solver; }
  bool has_time() const { return candidate.basis != Candidate::Basis::Estimate; }
};

class Search {
 public:
  Search(const Problem& problem, Target& target, const Request& request)
      : problem_(problem), target_(target) {
    enter_solvers(request);
    if (!is_contraction(problem)) return;
    policy_ = policy_for(problem, request, controls_);
    device_ = target.device().description();
    key_ = database_key(problem);
    if (conv_in(problem) && controls_.enforce == FindEnforce::DbClean) erase_records(device_, key_);
    recall(Store::ProblemCache, Candidate::Basis::ProblemCache);
    recall(Store::User, Candidate::Basis::UserDatabase);
    if (policy_.reads_shipped) recall(Store::Shipped, Candidate::Basis::ShippedDatabase);
    if (policy_.effort != Effort::Immediate) time_entrants();
    const bool is_immediate_mode = request.effort == Effort::Immediate && !request.is_default;
    if (is_immediate_mode && problem.as<ConvProblem>() && integer_setting(Setting::ConvImmedFallback) == 0)
      exclude_estimates();
    if (text_setting(Setting::ProblemCache)) fill_problem_cache();
  }

  Ranking ranking() && {
    std::erase_if(entrants_, [](const Entrant& entrant) { return entrant.has_declined; });
    if (entrants_.empty()) return std::move(ranking_);
    // Times and estimates compare badly, so they are mixed only while the cost model's favourite has no time.
    const Solver* favourite = &entrants_[0].solver();
    const bool times_first = entrants_[0].has_time() || policy_.effort != Effort::Immediate;
    std::ranges::stable_sort(entrants_, {}, [&](const Entrant& entrant) {
      const double handicap = &entrant.solver() == favourite ? 1 : winning_margin;
      return std::tuple(entrant.is_reserve, times_first && !entrant.has_time(),
                        entrant.candidate.ms * handicap);
    });
    for (Entrant& entrant : entrants_) ranking_.candidates.push_back(std::move(entrant.candidate));
    if (ranking_.timed > 0) trace_winner(ranking_.candidates[0]);
    return std::move(ranking_);
  }

 private:
  /// Leaves the entrants in the cost model's order.
  void enter_solvers(const Request& request) {
    for (const auto& solver : target_.solvers()) {
      if (std::optional<std::string> refusal = solver->refusal(problem_)) {
        ranking_.exclusions.push_back({solver.get(), std::move(*refusal)});
      } else if (request.only != nullptr && request.only != solver.get()) {
        ranking_.exclusions.push_back({solver.get(), format("only {} was asked for", request.only->name())});
      } else if (std::optional<std::string> setting = controls_.exclusion(*solver, problem_)) {
        ranking_.exclusions.push_back({solver.get(), std::move(*setting), true});
      } else {
        const double estimate = solver->estimate_ms(problem_);
        Entrant& entrant =
            entrants_.emplace_back(Entrant{{.solver = solver.get(), .ms = estimate}, estimate});
        entrant.is_reserve = controls_.is_over_implied_limit(*solver, problem_);
        if (!entrant.is_reserve) continue;
        entrant.candidate.note = format("{} implies a limit of {} elements for the Direct family",
                                        name_in_use(Setting::SearchCutoff), Controls::implied_direct_limit);
      }
    }
    std::ranges::stable_sort(entrants_, {}, [](const Entrant& entrant) {
      return std::pair(entrant.is_reserve, entrant.estimate_ms);
    });
  }

  void recall(Store store, Candidate::Basis basis) {
    for (const Record& record : find_records(store, device_, key_)) {
      for (Entrant& entrant : entrants_) {
        const Solver& solver = entrant.solver();
        const bool holds = record.solver == solver.name() && record.solver_version == solver.version() &&
                           record.library == solver.library();
        if (!holds || entrant.has_time() || entrant.has_declined) continue;
        if (record.configuration == wrong_output) {
          if (!policy_.times_again && policy_.effort != Effort::Tune)
            decline(entrant, "an earlier search found its output wrong; tuning checks it again");
          continue;
        }
        entrant.candidate = {&solver, record.configuration,   record.ms,
                             basis,   record.workspace_bytes, entrant.candidate.note};
        entrant.is_tuned = record.is_tuned;
      }
    }
  }

  /// The cache is for handing on, so it gets what the user's database already knew, and exists even if empty.
  void fill_problem_cache() const {
    std::vector<Record> known;
    for (const Entrant& entrant : entrants_) {
      if (policy_.saves && entrant.candidate.basis == Candidate::Basis::UserDatabase)
        known.push_back(record_of(entrant.candidate, entrant.is_tuned));
    }
    save_records(known);
  }

  void decline(Entrant& entrant, std::string reason) {
    entrant.has_declined = true;
    ranking_.exclusions.push_back({&entrant.solver(), std::move(reason)});
  }

  void exclude_estimates() {
    for (Entrant& entrant : entrants_) {
      if (entrant.has_time() || entrant.has_declined) continue;
      decline(entrant, format("{}=0 allows no estimate", name_in_use(Setting::ConvImmedFallback)));
    }
  }

  Record record_of(const Candidate& candidate, bool is_tuned) const {
    const Solver& solver = *candidate.solver;
    return {device_,
            key_,
            std::string(solver.name()),
            solver.library(),
            solver.version(),
            candidate.configuration,
            candidate.ms,
            candidate.workspace_bytes,
            is_tuned};
  }

  void save(const Candidate& candidate, bool is_tuned) const {
    const Record record = record_of(candidate, is_tuned);
    if (policy_.saves) save_records({&record, 1});
  }

  bool needs_timing(const Entrant& entrant) const {
    if (entrant.has_declined || entrant.wrongness) return false;
    if (!entrant.has_time() || policy_.times_again) return true;
    if (policy_.effort == Effort::Tune) return !entrant.is_tuned || policy_.tunes_again;
    return policy_.verifies_shipped && entrant.candidate.basis == Candidate::Basis::ShippedDatabase;
  }

  /// Of the other solvers.
  double best_ms_besides(const Entrant& excepted) const {
    double best = HUGE_VAL;
    for (const Entrant& entrant : entrants_) {
      const bool counts = entrant.has_time() && !entrant.is_reserve && !entrant.has_declined;
      if (counts && &entrant != &excepted) best = std::min(best, entrant.candidate.ms);
    }
    return best;
  }

  std::optional<std::string> reason_to_skip(const Entrant& entrant, double best_ms) const {
    if (best_ms == HUGE_VAL) return std::nullopt;
    if (entrant.is_reserve) return entrant.candidate.note;
    if (policy_.limits.should_stop && policy_.limits.should_stop()) return "the search was stopped";
    if (controls_.cutoff && best_ms > cutoff_ms && entrant.solver().name().ends_with("Naive")) {
      return format("{} skips naive solvers once the best time is above {} ms",
                    name_in_use(Setting::SearchCutoff), cutoff_ms);
    }
    if (!entrant.has_time() && entrant.estimate_ms > std::max(hopeless_factor * best_ms, negligible_ms)) {
      return format("its estimate of {:.3g} ms is hopeless beside {:.3g} ms", entrant.estimate_ms, best_ms);
    }
    return std::nullopt;
  }

  std::vector<std::string> configurations_of(const Entrant& entrant, Effort effort) const {
    std::vector<std::string> all = {""};
    if (effort == Effort::Immediate) return all;
    // A find keeps what tuning found, and a tuning that may be cut short starts with it.
    if (entrant.is_tuned && effort == Effort::Find) return {entrant.candidate.configuration};
    if (!entrant.candidate.configuration.empty()) all.push_back(entrant.candidate.configuration);
    for (std::string& configuration : entrant.solver().configurations(problem_, effort)) {
      if (std::ranges::count(all, configuration) == 0) all.push_back(std::move(configuration));
    }
    all.resize(std::clamp<int64_t>(controls_.most_configurations.value_or(INT64_MAX), 1, std::ssize(all)));
    return all;
  }

  /// Throws Declined.
  void time_entrant(Entrant& entrant, double best_ms, Effort effort) {
    if (!race_) {
      race_.emplace(problem_, target_, controls_);
      trace("Benchmarking: " + key_);
    }
    const Solver& solver = entrant.solver();
    std::optional<Race::Result> result;
    if (policy_.verifies_shipped && entrant.has_time()) {
      result = race_->run(solver, {entrant.candidate.configuration}, best_ms, policy_.limits);
      if (result->best.ms > entrant.candidate.ms * verified_factor()) result.reset();
    }
    if (!result) {
      result =
          race_->run(solver, configurations_of(entrant, policy_.verifies_shipped ? Effort::Tune : effort),
                     best_ms, policy_.limits);
      if (effort == Effort::Tune) entrant.is_tuned = result->is_complete;
    }
    entrant.candidate = result->best;
    save(entrant.candidate, entrant.is_tuned);
  }

  void time_entrants() {
    // In the cost model's order, so that a good time exists by when the slow solvers come up.
    std::vector<Entrant*> order;
    for (Entrant& entrant : entrants_) order.push_back(&entrant);
    if (policy_.effort == Effort::Tune && policy_.limits.should_stop) {
      // Time may run out, so each solver first shows its default, and the quickest are tuned first.
      for (Entrant& entrant : entrants_) {
        if (!entrant.has_time()) consider(entrant, Effort::Immediate);
      }
      std::ranges::stable_sort(order, {}, [](const Entrant* entrant) {
        return entrant->has_time() ? entrant->candidate.ms : HUGE_VAL;
      });
    }
    for (Entrant* entrant : order) consider(*entrant, policy_.effort);
    if (race_ && race_->timed().size() > 1) hold_final();
    // The final may have raised the best time. Whatever that leaves hopeful must not wait for the next
    // search.
    for (Entrant& entrant : entrants_) {
      if (!entrant.has_time() && !reason_to_skip(entrant, best_ms_besides(entrant)))
        consider(entrant, policy_.effort);
    }
    judge_the_wrong();
    ranking_.timed = race_ ? static_cast<int>(race_->timed().size()) : 0;
  }

  /// With `Effort::Immediate` it times the default alone.
  void consider(Entrant& entrant, Effort effort) {
    if (!needs_timing(entrant)) return;
    const double best_ms = best_ms_besides(entrant);
    if (std::optional<std::string> reason = reason_to_skip(entrant, best_ms)) {
      if (race_ && effort == policy_.effort)
        trace(format("  {}: not timed: {}", entrant.solver().name(), *reason));
      entrant.candidate.note = std::move(*reason);
      return;
    }
    try {
      time_entrant(entrant, best_ms, effort);
    } catch (const WrongOutput& reason) {
      entrant.wrongness = reason.what();
    } catch (const Declined& reason) {
      decline(entrant, reason.what());
    }
  }

  /// If no solver passes, it is the check that does not suit the problem.
  void judge_the_wrong() {
    const bool some_passed = std::ranges::any_of(
        entrants_, [](const Entrant& entrant) { return entrant.has_time() && !entrant.wrongness; });
    for (Entrant& entrant : entrants_) {
      if (!entrant.wrongness) continue;
      if (some_passed) {
        decline(entrant, *entrant.wrongness);
        save({&entrant.solver(), std::string(wrong_output)}, false);
      } else {
        log(LogLevel::Warning, "no solver passes the search's check, so none is timed or barred; {}: {}",
            entrant.solver().name(), *entrant.wrongness);
      }
    }
  }

  /// The first that was timed, which is what runs without a search, meets the few that seem to beat it.
  void hold_final() {
    std::vector<Candidate> finalists = race_->timed();
    std::ranges::sort(finalists.begin() + 1, finalists.end(), {}, &Candidate::ms);
    const double best_ms = finalists[1].ms;
    if (best_ms >= finalists[0].ms) return;
    if (finalists[0].ms > clear_factor * best_ms) finalists.erase(finalists.begin());
    const auto is_out = [&](const Candidate& candidate) { return candidate.ms > close_factor * best_ms; };
    finalists.erase(std::find_if(finalists.begin() + 1, finalists.end(), is_out), finalists.end());
    finalists.resize(std::min(finalists.size(), most_finalists));
    if (finalists.size() == 1) return;

    const double first_ms = finalists[0].ms;
    race_->time_in_turns(finalists);
    const auto handicapped = [&](const Candidate& candidate) {
      return candidate.ms * (&candidate == finalists.data() ? 1 : winning_margin);
    };
    const double winning_ms = std::ranges::min(finalists | std::views::transform(handicapped));
    for (Entrant& entrant : entrants_) {
      Candidate& candidate = entrant.candidate;
      if (candidate.basis != Candidate::Basis::Measured) continue;
      auto own =
          finalists | std::views::filter([&](auto& other) { return other.solver == candidate.solver; });
      if (own.empty()) {
        // Brought to the machine's speed during the final.
        candidate.ms = std::max(candidate.ms * finalists[0].ms / first_ms, winning_ms);
      } else {
        candidate = *std::ranges::min_element(own, {}, handicapped);
      }
      save(candidate, entrant.is_tuned);
    }
  }

  void trace(const std::string& line) const {
    if (controls_.trace) write_log(LogLevel::Info, line);
  }

  void trace_winner(const Candidate& winner) const {
    trace(format("Winning {} solution: {}{}{} in {:g} ms, beats {:g}ms",
                 conv_in(problem_) ? "convolution" : "GEMM", winner.solver->name(),
                 winner.configuration.empty() ? "" : " ", winner.configuration, winner.ms,
                 race_->timed()[0].ms));
  }

  const Problem& problem_;
  Target& target_;
  Controls controls_;
  Policy policy_;
  std::string device_, key_;
  std::vector<Entrant> entrants_;
  std::optional<Race> race_;
  Ranking ranking_;
};

}  // namespace

std::string_view name_of(Candidate::Basis basis) {
  constexpr std::array names = {"estimated", "measured", "problem cache", "user database",
                                "shipped database"};
  return names.at(static_cast<size_t>(basis));
}

void Ranking::fail_for_lack_of_solver(const Problem& problem) const {
  const bool is_conv = problem.as<ConvProblem>() != nullptr;
  std::vector<std::string> reasons;
  for (const bool by_setting : {true, false}) {
    for (const Exclusion& exclusion : exclusions) {
      if (exclusion.by_setting == by_setting && is_conv == family_of(*exclusion.solver).has_value())
        reasons.push_back(format("{}: {}", exclusion.solver->name(), exclusion.reason));
    }
  }
  for (const Candidate& candidate : candidates)
    reasons.push_back(format("{}: declined these sizes", candidate.solver->name()));
  fail<RunError>("{} ({})",
                 is_conv ? "No suitable algorithm was found to execute the required convolution"
                         : "no solver takes a step of the model",
                 join(reasons, "; "));
}

Ranking rank_solvers(const Problem& problem, Target& target, const Request& request) {
  return Search(problem, target, request).ranking();
}

void check_search_settings() { [[maybe_unused]] const Controls controls; }

std::string database_key(const Problem& problem) {
  std::string key;
  for (const char c : to_string(problem)) key += c == '\n' ? "; " : std::string(1, c);
  return key.substr(0, key.find_last_not_of("; ") + 1);
}

}  // namespace ferrule
