#include "target/cuda/driver/files.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>

#include "base/error.hpp"

namespace ferrule::cuda {

std::optional<std::string> try_read_file(const std::string& path) {
  std::error_code error;
  const auto size = std::filesystem::file_size(path, error);
  if (error) return std::nullopt;
  std::string bytes(size, '\0');
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (!file) return std::nullopt;
  const bool complete = std::fread(bytes.data(), 1, size, file) == size;
  if (std::fclose(file) != 0 || !complete) return std::nullopt;
  return bytes;
}

bool try_write_file(const std::string& path, std::string_view bytes) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  const std::string draft = format("{}.{:x}.part", path, std::random_device()());
  std::FILE* file = std::fopen(draft.c_str(), "wbxe");
  if (!file) return false;
  const bool complete = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (std::fclose(file) == 0 && complete && std::rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

TemporaryFolder::TemporaryFolder() {
  const char* root = std::getenv("TMPDIR");
  path_ = format("{}/ferrule-XXXXXX", root && *root ? root : "/tmp");
  if (!mkdtemp(path_.data())) fail<RunError>("cannot create {}: {}", quote(path_), std::strerror(errno));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view name, std::string_view bytes) const {
  std::string file = format("{}/{}", path_, name);
  if (!try_write_file(file, bytes)) fail<RunError>("cannot write {}: {}", quote(file), std::strerror(errno));
  return file;
}

}  // namespace ferrule::cuda
