// All JSON that the command reads or writes. nlohmann/json stays behind this header.
#pragma once

#include "api/profile.hpp"
#include "cli/compare.hpp"

namespace ferrule::cli {

std::string report_json(const Profile& profile);
std::string default_attributes_json(const OpKind& kind);
/// A test folder's data.json. What it leaves out keeps its default.
ElementTolerance read_tolerance(const std::string& path);

}  // namespace ferrule::cli
