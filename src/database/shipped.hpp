// The read-only database: data/tuning, or the exports in the SystemDbPath folder. A bad file is skipped with
// a warning.
#pragma once

#include "base/embedded_file.hpp"
#include "database/records.hpp"

namespace ferrule::database {

std::span<const EmbeddedFile> built_in_exports();

Records all_shipped_records();
Records find_shipped_records(const std::string& device, const std::string& problem);

}  // namespace ferrule::database
