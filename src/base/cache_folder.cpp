#include "base/cache_folder.hpp"

#include <cstdlib>

#include "base/format.hpp"
#include "base/settings.hpp"

namespace ferrule {

std::optional<std::string> cache_folder() {
  if (is_enabled(Setting::DisableCache)) return std::nullopt;
  if (auto chosen = text_setting(Setting::CacheDir)) return chosen;
  if (const char* base = std::getenv("XDG_CACHE_HOME"); base && *base) return format("{}/ferrule", base);
  if (const char* home = std::getenv("HOME"); home && *home) return format("{}/.cache/ferrule", home);
  return std::nullopt;
}

}  // namespace ferrule
