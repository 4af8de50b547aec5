#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/blob.hpp"

namespace ferrule {

/// Read-only bytes that constants can stay in: a mapped file, a copy in memory, or a part of either.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  /// A missing or unreadable file, or a folder, is an InputError that names the path.
  static std::shared_ptr<MappedFile> open(const std::string& path);
  static std::shared_ptr<MappedFile> copy_of(std::string_view bytes);
  /// The same bytes, safe from later writes to the file. A larger file than this is not worth a copy.
  std::shared_ptr<MappedFile> snapshot();
  static constexpr size_t largest_snapshot = size_t{2} << 30;
  /// A range of `bytes()` as a file of its own. The label tells its constants from those of other files.
  std::shared_ptr<MappedFile> part(std::string_view range, std::string_view label = {}) const;

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }

  /// A constant stored in `range`, a part of `bytes()` of any alignment. It keeps the file mapped, and the
  /// pages that a load touched leave the process's memory when the loaded tensor dies.
  Blob blob(DType dtype, const Shape& shape, std::string_view range) const;
  /// Whether a large blob is one of those.
  static bool is_verbatim(const Blob& blob);
  /// Says where the range starts, for the name of a recipe that reads it.
  std::string place_of(std::string_view range) const;
  /// Lets the range's pages leave the process's memory. They come back if anyone still reads them.
  void release(std::string_view range) const;

 private:
  static std::shared_ptr<MappedFile> map(int descriptor, size_t size, const std::string& path);
  MappedFile(std::shared_ptr<const void> owner, std::string_view bytes, bool is_mapped)
      : owner_(std::move(owner)), bytes_(bytes), is_mapped_(is_mapped) {}

  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  bool is_mapped_;
  std::string label_;
};

}  // namespace ferrule
