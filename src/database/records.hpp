// What every store knows of records: their order, their limits, and which of two to keep.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "database/database.hpp"

namespace ferrule::database {

using Records = std::vector<Record>;

/// Record's members in order, as every stored format names them.
constexpr std::array<const char*, 9> field_names = {"device",  "problem",         "solver",
                                                    "library", "solver_version",  "configuration",
                                                    "ms",      "workspace_bytes", "tuned"};

/// Calls `visit(position, member)` for each of a record's members.
void for_each_field(auto& record, auto visit) {
  auto& [device, problem, solver, library, version, configuration, ms, workspace, tuned] = record;
  int position = 0;
  [&](auto&... member) { (visit(position++, member), ...); }(device, problem, solver, library, version,
                                                             configuration, ms, workspace, tuned);
}

/// Why no store may hold this record.
std::optional<std::string> flaw_of(const Record& record);

bool same_key(const Record& a, const Record& b);
/// Tuned where the other is not, or else faster.
bool is_better(const Record& a, const Record& b);

/// Sorted by key, with the first record of each.
Records first_of_each_key(Records records);
/// Sorted by key, with the best record of each.
Records best_of_each_key(Records records);
/// One problem's part of records that are sorted by key.
Records records_of(const Records& sorted, const std::string& device, const std::string& problem);

}  // namespace ferrule::database
