#include "base/draft_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <utility>

#include "base/error.hpp"

namespace ferrule {

namespace fs = std::filesystem;

DraftFile::DraftFile(const std::string& path) : path_(path), target_(path) {
  std::error_code ignored;
  const fs::file_status old = fs::status(path, ignored);
  if (fs::exists(old)) {
    // Renaming would replace a device or a pipe itself.
    if (!fs::is_regular_file(old)) fail("{}: cannot be replaced: it is not a regular file", path);
    if (const fs::path resolved = fs::canonical(path, ignored); !resolved.empty()) target_ = resolved;
  }
  draft_ = format("{}.{:x}.part", target_, std::random_device()());
  descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail("{}: cannot be written: {}", path, std::strerror(errno));
  if (fs::exists(old)) fs::permissions(draft_, old.permissions(), ignored);
}

DraftFile::~DraftFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void DraftFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_writing();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void DraftFile::flush_to_disk() {
  // Some file systems cannot.
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail_writing();
}

void DraftFile::publish() {
  if (close(std::exchange(descriptor_, -1)) != 0) fail_writing();
  if (std::rename(draft_.c_str(), target_.c_str()) != 0)
    fail("{}: cannot be replaced: {}", path_, std::strerror(errno));
  draft_.clear();
}

void DraftFile::fail_writing() const {
  fail<RunError>("{}: writing failed: {}", path_, std::strerror(errno));
}

}  // namespace ferrule
