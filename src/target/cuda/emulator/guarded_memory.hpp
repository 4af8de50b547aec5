#pragma once

#include <cstddef>

namespace ferrule::cuda {

/// Memory that nothing has written holds this byte: NaN in every float type, and -1 as an index.
inline constexpr unsigned char poison = 0xff;

/// Zeroed memory between two inaccessible zones. It ends as near the second as its alignment allows, and the
/// gap is poison.
class GuardedMemory {
 public:
  /// Throws OutOfMemory.
  GuardedMemory(size_t bytes, size_t alignment);
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  char* data() const { return data_; }
  size_t size() const { return size_; }
  bool contains(const void* start, size_t bytes) const;
  void fill_with_poison();
  /// Whether the accessible bytes just before or after it have changed since the last call.
  bool take_overrun();

 private:
  char *mapping_, *data_;
  size_t size_, mapped_bytes_;
};

}  // namespace ferrule::cuda
