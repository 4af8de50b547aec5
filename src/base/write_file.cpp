#include "base/write_file.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/draft_file.hpp"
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
  DraftFile draft(path);
  for (const std::string_view part : parts) draft.append(part);
  draft.publish();
}

}  // namespace ferrule
