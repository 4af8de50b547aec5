#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/error.hpp"
#include "base/named_recipe.hpp"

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

}  // namespace

std::shared_ptr<MappedFile> MappedFile::open(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status = {};
  if (file.number < 0 && errno == ENOENT) fail("{}: no such file", path);
  if (file.number < 0 || fstat(file.number, &status) != 0) fail("{}: {}", path, std::strerror(errno));
  if (S_ISDIR(status.st_mode)) fail("{}: is a folder, not a file", path);
  if (!S_ISREG(status.st_mode)) fail("{}: is not a regular file; save it to one first", path);

  return map(file.number, status.st_size, path);
}

std::shared_ptr<MappedFile> MappedFile::map(int descriptor, size_t size, const std::string& path) {
  if (size == 0) return copy_of({});
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED) fail("{}: cannot be mapped: {}", path, std::strerror(errno));
  const std::string_view bytes(static_cast<const char*>(memory), size);
  ASAN_POISON_MEMORY_REGION(bytes.end(), slack_after(bytes));
  const std::shared_ptr<void> mapping(memory, [bytes](void* start) {
    ASAN_UNPOISON_MEMORY_REGION(bytes.end(), slack_after(bytes));
    munmap(start, bytes.size());
  });
  return std::shared_ptr<MappedFile>(new MappedFile(mapping, bytes, true));
}

std::shared_ptr<MappedFile> MappedFile::copy_of(std::string_view bytes) {
  const std::shared_ptr<void> memory = allocate_host(std::ssize(bytes));
  auto* const start = static_cast<char*>(memory.get());
  return std::shared_ptr<MappedFile>(new MappedFile(memory, {start, bytes.copy(start, bytes.size())}, false));
}

std::shared_ptr<MappedFile> MappedFile::snapshot() {
  constexpr size_t piece = 8 << 20;
  if (!is_mapped_ || bytes_.size() > largest_snapshot) return shared_from_this();
  if (bytes_.size() <= piece) return copy_of(bytes_);
  // A file with no name, since unlike the heap's its pages can leave memory once the weights are packed.
  std::error_code no_folder;
  const Descriptor file{
      ::open(std::filesystem::temp_directory_path(no_folder).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)};
  for (size_t done = 0; done < bytes_.size(); done += piece) {
    const std::string_view next = bytes_.substr(done, piece);
    if (write(file.number, next.data(), next.size()) != std::ssize(next)) return copy_of(bytes_);
    release(next);
  }
  return map(file.number, bytes_.size(), "a model's copy");
}

std::shared_ptr<MappedFile> MappedFile::part(std::string_view range, std::string_view label) const {
  std::shared_ptr<MappedFile> file(new MappedFile(owner_, range, is_mapped_));
  file->label_ = label;
  return file;
}

Blob MappedFile::blob(DType dtype, const Shape& shape, std::string_view range) const {
  FERRULE_ASSERT(std::ssize(range) == byte_size(dtype, element_count(shape)));
  const auto load = [file = shared_from_this(), dtype, shape, range] {
    const std::shared_ptr<void> pages(const_cast<char*>(range.data()), [file, range](void*) {
      if (std::ssize(range) > Blob::small_size) file->release(range);
    });
    const Tensor mapped(dtype, shape, pages);
    const bool aligned = reinterpret_cast<uintptr_t>(range.data()) % byte_size(dtype) == 0;
    return aligned ? mapped : mapped.copy();
  };
  return {dtype, shape,
          NamedRecipe{format("{} {}{}", place_of(range), name_of(dtype), to_string(shape)), load}};
}

bool MappedFile::is_verbatim(const Blob& blob) { return blob.key().starts_with('@'); }

std::string MappedFile::place_of(std::string_view range) const {
  return format("@{}+{}", quote(label_), range.data() - bytes_.data());
}

void MappedFile::release(std::string_view range) const {
  if (!is_mapped_) return;
  const uintptr_t lead = reinterpret_cast<uintptr_t>(range.data()) % page_size();
  madvise(const_cast<char*>(range.data() - lead), range.size() + lead, MADV_DONTNEED);
}

}  // namespace ferrule
