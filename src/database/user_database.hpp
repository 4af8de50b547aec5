// The user's database. A damaged one is set aside; any other failure is a RunError that names the cause.
#pragma once

#include "database/records.hpp"

namespace ferrule::database {

/// Empty if no variable names a folder for it.
std::optional<std::string> user_database_path();

Records all_user_records();
Records find_user_records(const std::string& device, const std::string& problem);
void save_user_records(std::span<const Record> records);
void erase_user_records(const std::string& device, const std::string& problem);
/// Returns how many records went.
int64_t clear_user_records();

struct Merged {
  int64_t added = 0, improved = 0, no_better = 0;
};
/// All or none. Of two records with one key, the better stays.
Merged merge_user_records(const Records& records);

bool is_sqlite(std::string_view bytes);
/// The records of an export or of another database, which is not written. A bad file is an InputError.
Records read_records(const std::string& path);

}  // namespace ferrule::database
