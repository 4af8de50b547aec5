#include "database/shared_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <set>
#include <utility>

#include "base/log.hpp"

namespace ferrule::database {
namespace {

namespace fs = std::filesystem;

bool is_still_at(int descriptor, const std::string& path) {
  struct stat held = {}, named = {};
  return fstat(descriptor, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

}  // namespace

std::optional<FileStamp> stamp_of(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  if (!S_ISREG(status.st_mode)) fail<RunError>("{}: is not a regular file", path);
  return FileStamp{status.st_dev, status.st_ino, status.st_size,
                   status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

bool Patience::wait() {
  constexpr int step_ms = 2;
  static std::atomic<int> limit_ms = 30'000;
  if (waited_ms_ >= limit_ms) {
    limit_ms = 20;
    return false;
  }
  usleep(step_ms * 1000);
  waited_ms_ += step_ms;
  return true;
}

FileLock::FileLock(const std::string& path, Kind kind) {
  const int flags = O_CLOEXEC | (kind == ExclusiveFile ? O_RDWR | O_CREAT : O_RDONLY | O_DIRECTORY);
  const int operation = LOCK_NB | (kind == SharedFolder ? LOCK_SH : LOCK_EX);
  for (Patience patience;;) {
    descriptor_ = open(path.c_str(), flags, 0666);
    // A folder that cannot be listed may still hold a file that can be read.
    if (descriptor_ < 0 && kind == SharedFolder) return;
    if (descriptor_ < 0) fail<RunError>("{}: cannot be written: {}", path, std::strerror(errno));
    const bool is_taken = flock(descriptor_, operation) != 0 && errno == EWOULDBLOCK;
    if (!is_taken && (kind != ExclusiveFile || is_still_at(descriptor_, path))) return;
    release();
    if (!patience.wait()) fail<RunError>("{}: another process keeps it locked", path);
  }
}

void FileLock::release() {
  if (descriptor_ < 0) return;
  // Closing is not enough while a forked child has a copy of the descriptor.
  flock(descriptor_, LOCK_UN);
  close(std::exchange(descriptor_, -1));
}

void create_parents(const std::string& path) {
  const fs::path folder = fs::absolute(path).parent_path();
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail<RunError>("{}: the folder cannot be created: {}", folder.string(), error.message());
}

std::string set_aside(const std::string& path, const Damaged& damage) {
  std::string aside;
  std::error_code error;
  int number = 0;
  do aside = format("{}.damaged-{}", path, ++number);
  while (fs::exists(fs::symlink_status(aside, error)));
  fs::rename(path, aside, error);
  if (error)
    fail<RunError>("{}: is damaged ({}) and cannot be renamed: {}", path, damage.what(), error.message());
  log(LogLevel::Warning, "{}: is damaged ({}); it is kept as {}, and tuning starts afresh", path,
      damage.what(), aside);
  return aside;
}

void warn_once(const std::string& subject, const std::string& warning) {
  static std::mutex mutex;
  static std::set<std::string> subjects;
  const std::lock_guard lock(mutex);
  if (subjects.insert(subject).second) log(LogLevel::Warning, "{}", warning);
}

}  // namespace ferrule::database
