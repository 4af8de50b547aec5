#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.hpp"

namespace ferrule {
namespace {

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

uintptr_t page_size() {
  static const auto size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  return size;
}

/// The rest of a file's last page, where a read would not fault.
size_t slack_after(std::string_view bytes) { return -bytes.size() % page_size(); }

/// The pages stay in the system's cache, and come back if anyone still reads them.
void release_pages(std::string_view range) {
  const uintptr_t lead = reinterpret_cast<uintptr_t>(range.data()) % page_size();
  madvise(const_cast<char*>(range.data() - lead), range.size() + lead, MADV_DONTNEED);
}

}  // namespace

std::shared_ptr<MappedFile> MappedFile::open(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status = {};
  if (file.number < 0 && errno == ENOENT) fail("{}: no such file", path);
  if (file.number < 0 || fstat(file.number, &status) != 0) fail("{}: {}", path, std::strerror(errno));
  if (S_ISDIR(status.st_mode)) fail("{}: is a folder, not a file", path);
  if (!S_ISREG(status.st_mode)) fail("{}: is not a regular file; save it to one first", path);

  std::string_view bytes;
  if (status.st_size > 0) {
    void* memory = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
    if (memory == MAP_FAILED) fail("{}: cannot be mapped: {}", path, std::strerror(errno));
    bytes = {static_cast<const char*>(memory), static_cast<size_t>(status.st_size)};
    ASAN_POISON_MEMORY_REGION(bytes.end(), slack_after(bytes));
  }
  return std::shared_ptr<MappedFile>(new MappedFile(bytes));
}

MappedFile::~MappedFile() {
  ASAN_UNPOISON_MEMORY_REGION(bytes_.end(), slack_after(bytes_));
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

Blob MappedFile::blob(DType dtype, const Shape& shape, std::string_view range) const {
  FERRULE_ASSERT(std::ssize(range) == byte_size(dtype, element_count(shape)));
  return {dtype, shape, [file = shared_from_this(), dtype, shape, range] {
            const std::shared_ptr<void> pages(const_cast<char*>(range.data()), [file, range](void*) {
              if (std::ssize(range) > Blob::small_size) release_pages(range);
            });
            const Tensor mapped(dtype, shape, pages);
            const bool aligned = reinterpret_cast<uintptr_t>(range.data()) % byte_size(dtype) == 0;
            return aligned ? mapped : mapped.copy();
          }};
}

}  // namespace ferrule
