#include "target/cuda/emulator/temporary_folder.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.hpp"
#include "base/write_file.hpp"

namespace ferrule::cuda {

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
  std::filesystem::create_directories(std::filesystem::path(file).parent_path());
  write_file(file, {bytes});
  return file;
}

}  // namespace ferrule::cuda
