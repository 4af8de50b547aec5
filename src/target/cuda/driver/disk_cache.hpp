#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ferrule::cuda {

/// Bytes kept between processes, a file for each key. Any number of threads and processes may share it.
/// Trouble with the disk is never an error: a damaged entry is absent, and a failed write is dropped.
class DiskCache {
 public:
  /// A folder of the user's cache: the CacheDir setting, $XDG_CACHE_HOME/ferrule or ~/.cache/ferrule.
  /// Under DisableCache it holds nothing.
  explicit DiskCache(std::string_view section);

  /// A key is any text, and must name everything that its value depends on.
  std::optional<std::string> get(std::string_view key) const;
  void put(std::string_view key, std::string_view value) const;

 private:
  /// Empty when there is no cache.
  std::string folder_;
};

}  // namespace ferrule::cuda
