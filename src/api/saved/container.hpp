// The outside of a saved program: a header, a manifest, aligned pieces and a checksum. It knows nothing of
// what they hold. docs/saved-programs.md gives the layout.
#pragma once

#include "base/mapped_file.hpp"

namespace ferrule::saved {

using Sink = std::function<void(std::string_view bytes)>;

/// Where a piece lies, counted from the first one.
struct Extent {
  uint64_t offset = 0, size = 0;
};

class ContainerWriter {
 public:
  /// The bytes are loaded only as they are written.
  Extent add(const Blob& bytes);
  Extent add(const MappedFile& file);
  Extent add(std::string_view bytes);

  void write(std::string_view manifest, const Sink& sink) const;

 private:
  std::vector<std::pair<Extent, Blob>> pieces_;
  uint64_t size_ = 0;
};

class Container {
 public:
  /// Checks every byte. A newer or damaged file is an InputError that says which.
  explicit Container(std::shared_ptr<MappedFile> file);

  const MappedFile& file() const { return *file_; }
  std::string_view manifest() const { return manifest_; }
  std::string_view piece(Extent extent) const;

 private:
  std::shared_ptr<MappedFile> file_;
  std::string_view manifest_, pieces_;
};

/// Also if one byte of the magic number is damaged.
bool starts_as_container(std::string_view bytes);

/// The last eight bytes of a file, for all that precedes them.
uint64_t checksum_of(const MappedFile& file);

[[noreturn]] void fail_damaged(std::string_view cause);
[[noreturn]] void fail_newer(std::string_view cause);

}  // namespace ferrule::saved
