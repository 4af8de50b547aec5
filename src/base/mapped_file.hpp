#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/blob.hpp"

namespace ferrule {

/// A whole file, mapped read-only.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  /// A missing or unreadable file, or a folder, is an InputError that names the path.
  static std::shared_ptr<MappedFile> open(const std::string& path);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

  /// A constant stored in `range`, a part of `bytes()` of any alignment. It keeps the file mapped, and the
  /// pages that a load touched leave the process's memory when the loaded tensor dies.
  Blob blob(DType dtype, const Shape& shape, std::string_view range) const;

 private:
  explicit MappedFile(std::string_view bytes) : bytes_(bytes) {}
  std::string_view bytes_;
};

}  // namespace ferrule
