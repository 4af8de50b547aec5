#pragma once

#include <filesystem>
#include <optional>

namespace ferrule {

/// How many cores' worth of time the process's control groups allow, rounded up. `root` holds proc/ and sys/.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace ferrule
