#pragma once

#include <optional>
#include <string>

namespace ferrule {

/// The CacheDir setting, $XDG_CACHE_HOME/ferrule or ~/.cache/ferrule. Nothing under DisableCache.
std::optional<std::string> cache_folder();

}  // namespace ferrule
