#pragma once

#include <string>
#include <string_view>

namespace ferrule {

/// A file's next contents. They are written beside it and then renamed, so no reader sees a part, and a
/// failure or a kill leaves the old contents. A path that cannot be written is an InputError, and a full disk
/// a RunError.
class DraftFile {
 public:
  /// A link is followed, and the file keeps its permissions.
  explicit DraftFile(const std::string& path);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  /// Removes an unpublished draft.
  ~DraftFile();

  void append(std::string_view bytes);
  /// Without this, a power cut soon after `publish` may leave neither version.
  void flush_to_disk();
  void publish();

 private:
  [[noreturn]] void fail_writing() const;

  std::string path_, target_, draft_;
  int descriptor_ = -1;
};

}  // namespace ferrule
