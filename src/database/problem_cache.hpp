// Records in a JSON file. A damaged one is set aside; any other failure is an Error that names the cause.
#pragma once

#include "database/records.hpp"

namespace ferrule::database {

Records find_cached_records(const std::string& path, const std::string& device, const std::string& problem);
/// Creates the file even for no records.
void save_cached_records(const std::string& path, std::span<const Record> records);
void erase_cached_records(const std::string& path, const std::string& device, const std::string& problem);

}  // namespace ferrule::database
