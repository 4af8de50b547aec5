#pragma once

#include "api/profile.hpp"

namespace ferrule {

/// Every figure and every sample.
std::string report_json(const Profile& profile);

/// In quotes, and in ASCII. A byte that is not UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

}  // namespace ferrule
