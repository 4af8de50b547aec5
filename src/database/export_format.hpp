// Records as text: exports and the shipped database. docs/database.md promises that later releases read it.
#pragma once

#include "database/records.hpp"

namespace ferrule::database {

std::string export_text(const Records& records);

/// A bad line is an InputError that gives `name` and the line's number.
Records parse_export(std::string_view bytes, const std::string& name);

}  // namespace ferrule::database
