// The settings that steer a search, read afresh for each one.
#pragma once

#include "tune/families.hpp"
#include "tune/solver.hpp"

namespace ferrule {

/// By MIOpen's numbers.
enum class FindMode { Normal = 1, Fast, Hybrid, DynamicHybrid = 5, TrustVerify, TrustVerifyFull };
enum class FindEnforce { None = 1, DbUpdate, Search, SearchDbUpdate, DbClean };

struct Controls {
  /// The elements of a result above which the SearchCutoff setting alone keeps the Direct family out.
  static constexpr uint64_t implied_direct_limit = uint64_t{1} << 24;

  /// A malformed value is an InputError that names its variable.
  Controls();

  /// Which setting forbids this solver for a problem that it takes, if one does.
  std::optional<std::string> exclusion(const Solver& solver, const Problem& problem) const;
  /// Whether the solver may be used only if no other works.
  bool is_over_implied_limit(const Solver& solver, const Problem& problem) const;

  std::optional<FindMode> mode;
  FindEnforce enforce = FindEnforce::None;
  bool cutoff, trace;
  std::optional<int64_t> tuning_ms, patience, most_configurations;
  int gemm_cold_calls, gemm_hot_calls;
  /// Of each candidate, and the calls in each sample. 0 leaves the count to the race.
  int samples, bundle;

 private:
  std::vector<std::string> disabled_;
  std::vector<std::string_view> only_;
  std::optional<uint64_t> direct_limit_;
};

std::optional<Family> family_of(const Solver& solver);

}  // namespace ferrule
