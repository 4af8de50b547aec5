// What searches have measured. A record is a hint: whoever uses one checks that it still applies.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ferrule {

/// The best that one solver did on one problem. The first five fields are its key. No text has a tab or a
/// newline.
struct Record {
  std::string device, problem, solver, library;
  int solver_version = 1;

  std::string configuration;
  double ms = 0;
  int64_t workspace_bytes = 0;
  /// All the solver's configurations were tried, and not only the likeliest.
  bool is_tuned = false;

  bool operator==(const Record&) const = default;
};

/// In order of precedence.
enum class Store {
  /// The JSON file that the ProblemCache setting names.
  ProblemCache,
  /// SQLite, in the UserDbPath folder.
  User,
  /// Read-only: built in, or the exports in the SystemDbPath folder.
  Shipped,
};

// These three never fail for a store's sake: one that is damaged is set aside and one that cannot be written
// is skipped, each with one warning. Any number of threads and processes may call them. Under DisableFindDb
// only the problem cache is used.

/// Quick, and creates no file.
std::vector<Record> find_records(Store store, const std::string& device, const std::string& problem);
/// To the user's database and the problem cache, at once and all or none, replacing those of the same key.
void save_records(std::span<const Record> records);
void erase_records(const std::string& device, const std::string& problem);

}  // namespace ferrule
