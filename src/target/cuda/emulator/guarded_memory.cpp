#include "target/cuda/emulator/guarded_memory.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <cstring>

#include "base/out_of_memory.hpp"

namespace ferrule::cuda {
namespace {

constexpr size_t page_bytes = 4096;
/// Several rows of a large matrix.
constexpr size_t guard_bytes = 16 * page_bytes;

size_t round_up(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

/// Returns whether the range was anything else.
bool restore_poison(char* begin, char* end) {
  // Each byte equals the next.
  const size_t size = end - begin;
  if (size == 0 || (*begin == static_cast<char>(poison) && std::memcmp(begin, begin + 1, size - 1) == 0)) {
    return false;
  }
  std::memset(begin, poison, size);
  return true;
}

}  // namespace

GuardedMemory::GuardedMemory(size_t bytes, size_t alignment) : size_(bytes) {
  const size_t padded = round_up(bytes, alignment), accessible = round_up(padded, page_bytes);
  mapped_bytes_ = accessible + 2 * guard_bytes;
  mapping_ = static_cast<char*>(mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapping_ == MAP_FAILED || mprotect(mapping_ + guard_bytes, accessible, PROT_READ | PROT_WRITE) != 0) {
    if (mapping_ != MAP_FAILED) munmap(mapping_, mapped_bytes_);
    fail<OutOfMemory>("the emulated GPU is out of memory: {} MiB more are needed", bytes >> 20);
  }
  data_ = mapping_ + guard_bytes + accessible - padded;
  take_overrun();
}

GuardedMemory::~GuardedMemory() { munmap(mapping_, mapped_bytes_); }

bool GuardedMemory::contains(const void* start, size_t bytes) const {
  const size_t offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(data_);
  return offset <= size_ && bytes <= size_ - offset;
}

void GuardedMemory::fill_with_poison() { std::memset(data_, poison, size_); }

bool GuardedMemory::take_overrun() {
  const bool before = restore_poison(mapping_ + guard_bytes, data_);
  const bool after = restore_poison(data_ + size_, mapping_ + mapped_bytes_ - guard_bytes);
  return before || after;
}

}  // namespace ferrule::cuda
