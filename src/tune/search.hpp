// Chooses among a target's solvers: from the databases, from the cost model, or by timing them. Compiling a
// model and the convolution command both come here, and every setting that steers a search is applied here.
#pragma once

#include "tune/solver.hpp"

namespace ferrule {

struct Candidate {
  enum class Basis { Estimate, Measured, ProblemCache, UserDatabase, ShippedDatabase };
  const Solver* solver = nullptr;
  std::string configuration = {};
  double ms = 0;
  Basis basis = Basis::Estimate;
  /// Not known for an estimate.
  int64_t workspace_bytes = 0;
  /// Why a search left it untimed, if it did.
  std::string note = {};
};

/// "estimated", "measured", "problem cache", "user database", "shipped database".
std::string_view name_of(Candidate::Basis basis);

struct Exclusion {
  const Solver* solver = nullptr;
  std::string reason;
  /// A setting excluded a solver that applies. The reason names it.
  bool by_setting = false;
};

struct Ranking {
  /// Best first, and one for each solver. An untimed one may still be Declined when it is built or bound.
  std::vector<Candidate> candidates;
  /// Every other solver of the target.
  std::vector<Exclusion> exclusions;
  /// How many configurations this search timed.
  int timed = 0;

  /// For a ranking with no usable candidate. For a convolution it starts "No suitable algorithm was found",
  /// and it says which setting excluded what.
  [[noreturn]] void fail_for_lack_of_solver(const Problem& problem) const;
};

struct Request {
  Effort effort = Effort::Immediate;
  /// From compiling a model, which the settings may raise from Immediate, rather than from a caller who
  /// chose.
  bool is_default = false;
  /// The only solver to consider, if not null.
  const Solver* only = nullptr;
  /// Asked between configurations. On true the search ends with what it has, and saves that.
  std::function<bool()> should_stop = nullptr;
};

/// For a static problem. Only contractions are ever timed or looked up, and a candidate's output is checked
/// before it can win. Run one search at a time on a device.
Ranking rank_solvers(const Problem& problem, Target& target, const Request& request);

/// Reads every setting that steers a search, so that a malformed one is an InputError before any work is
/// done.
void check_search_settings();

/// A static problem on one line, as the databases know it.
std::string database_key(const Problem& problem);

}  // namespace ferrule
