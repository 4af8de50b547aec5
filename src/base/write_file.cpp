#include "base/write_file.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>

#include "base/error.hpp"

namespace ferrule {

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (!file) fail("{}: cannot be written: {}", path, std::strerror(errno));
  bool whole = true;
  for (std::string_view part : parts) {
    whole = whole && (part.empty() || std::fwrite(part.data(), part.size(), 1, file) == 1);
  }
  if (std::fclose(file) != 0 || !whole) fail<RunError>("{}: writing failed: {}", path, std::strerror(errno));
}

void publish_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  namespace fs = std::filesystem;
  const std::string draft = format("{}.{:x}.part", path, std::random_device()());
  std::error_code ignored;
  try {
    write_file(draft, parts);
    if (const fs::file_status old = fs::status(path, ignored); fs::exists(old)) {
      fs::permissions(draft, old.permissions(), ignored);
    }
    if (std::rename(draft.c_str(), path.c_str()) != 0)
      fail("{}: cannot be replaced: {}", path, std::strerror(errno));
  } catch (const Error&) {
    fs::remove(draft, ignored);
    throw;
  }
}

}  // namespace ferrule
