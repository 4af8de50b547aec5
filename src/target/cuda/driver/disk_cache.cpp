// An entry is the file named by its key's digest. It holds a checksum of key and value, then the value.
#include "target/cuda/driver/disk_cache.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "target/cuda/driver/files.hpp"

namespace ferrule::cuda {
namespace {

constexpr size_t checksum_size = 32;

std::string checksum(std::string_view key, std::string_view value) {
  return digest(digest(key) + digest(value));
}

std::optional<std::string> cache_root() {
  if (is_enabled(Setting::DisableCache)) return std::nullopt;
  if (auto chosen = text_setting(Setting::CacheDir)) return chosen;
  if (const char* base = std::getenv("XDG_CACHE_HOME"); base && *base) return format("{}/ferrule", base);
  if (const char* home = std::getenv("HOME"); home && *home) return format("{}/.cache/ferrule", home);
  return std::nullopt;
}

}  // namespace

DiskCache::DiskCache(std::string_view section) {
  if (const auto root = cache_root()) folder_ = format("{}/{}/", *root, section);
}

std::optional<std::string> DiskCache::get(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const auto entry = try_read_file(folder_ + digest(key));
  if (!entry || entry->size() < checksum_size) return std::nullopt;
  std::string value = entry->substr(checksum_size);
  if (!entry->starts_with(checksum(key, value))) return std::nullopt;
  return value;
}

void DiskCache::put(std::string_view key, std::string_view value) const {
  if (folder_.empty() || try_write_file(folder_ + digest(key), checksum(key, value).append(value))) return;
  log(LogLevel::Debug, "cannot write to the cache {}: {}", quote(folder_), std::strerror(errno));
}

}  // namespace ferrule::cuda
