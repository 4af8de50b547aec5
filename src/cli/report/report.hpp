// The files that `perf` writes for people to look at.
#pragma once

#include "api/profile.hpp"

namespace ferrule::cli {

/// The process's activities with the profile's samples among them, in the Trace Event format that Perfetto
/// reads.
std::string trace_of(const Profile& profile);

/// One page that needs no other file and runs no script.
std::string page_of(const Profile& profile, std::string_view model, std::string_view command_line);

}  // namespace ferrule::cli
