// Whole-file reads and writes whose failure the caller may shrug off.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ferrule::cuda {

std::optional<std::string> try_read_file(const std::string& path);
/// Makes missing folders, and publishes by renaming, so that no reader sees a part. On failure, errno says
/// why.
bool try_write_file(const std::string& path, std::string_view bytes);

/// A new private folder, removed with its contents at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  /// Returns the file's path. Failure is a RunError.
  std::string write(std::string_view name, std::string_view bytes) const;

 private:
  std::string path_;
};

}  // namespace ferrule::cuda
