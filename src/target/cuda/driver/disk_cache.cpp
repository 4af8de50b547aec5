// An entry is the file named by its key's digest. It holds a checksum of key and value, then the value.
#include "target/cuda/driver/disk_cache.hpp"

#include <algorithm>
#include <filesystem>

#include "base/cache_folder.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/mapped_file.hpp"
#include "base/write_file.hpp"

namespace ferrule::cuda {
namespace {

constexpr size_t checksum_size = 32;

std::string checksum(std::string_view key, std::string_view value) {
  return digest(digest(key) + digest(value));
}

}  // namespace

DiskCache::DiskCache(std::string_view section) {
  if (const auto root = cache_folder()) folder_ = format("{}/{}/", *root, section);
}

std::optional<std::string> DiskCache::get(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  try {
    const auto file = MappedFile::open(folder_ + digest(key));
    const std::string_view entry = file->bytes(), value = entry.substr(std::min(checksum_size, entry.size()));
    if (entry.starts_with(checksum(key, value))) return std::string(value);
  } catch (const InputError& error) {
    log(LogLevel::Trace, "not in the cache: {}", error.what());
  }
  return std::nullopt;
}

void DiskCache::put(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  try {
    std::filesystem::create_directories(folder_);
    publish_file(folder_ + digest(key), {checksum(key, value), value});
  } catch (const std::runtime_error& error) {
    log(LogLevel::Debug, "not cached: {}", error.what());
  }
}

}  // namespace ferrule::cuda
