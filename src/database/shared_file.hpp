// Tools for a file that several processes use at once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.hpp"

namespace ferrule::database {

/// The file is ours, but cannot be understood. The message does not name it.
struct Damaged : Error {
  using Error::Error;
};

/// Differs once a file has been replaced or written.
struct FileStamp {
  uint64_t device = 0, inode = 0;
  int64_t size = 0, modified_ns = 0;
  bool operator==(const FileStamp&) const = default;
};

/// Empty if there is no such file. Anything but a regular file is a RunError.
std::optional<FileStamp> stamp_of(const std::string& path);

/// Paces the attempts at one lock. After one wait has run out, say on a suspended process, this process's
/// later waits are short: a model asks hundreds of times.
class Patience {
 public:
  /// Sleeps a moment, or says that it is time to give up.
  bool wait();

 private:
  int waited_ms_ = 0;
};

/// An advisory lock, which ends with its process however that dies. On a file system without locks it does
/// nothing.
class FileLock {
 public:
  enum Kind { SharedFolder, ExclusiveFolder, ExclusiveFile };

  /// A file is created if it is absent, and is the one that `path` names when the lock has been won.
  FileLock(const std::string& path, Kind kind);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { release(); }

 private:
  void release();
  int descriptor_ = -1;
};

/// Makes the folders that lead to a file.
void create_parents(const std::string& path);

/// Renames a file to the first free PATH.damaged-N, and warns. The caller holds an exclusive lock.
std::string set_aside(const std::string& path, const Damaged& damage);

/// Only the first warning about each subject is logged.
void warn_once(const std::string& subject, const std::string& warning);

}  // namespace ferrule::database
