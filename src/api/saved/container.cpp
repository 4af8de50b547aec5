#include "api/saved/container.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/parallel.hpp"

namespace ferrule::saved {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");

constexpr std::string_view magic = "\211FERRULE";
constexpr uint64_t newest_format = 1;
/// Enough for any weight to be used where it lies.
constexpr uint64_t alignment = 256;
/// Blocks are hashed one by one, so that threads can share the work.
constexpr size_t block_size = 1 << 20;

/// After the magic number.
struct Header {
  uint64_t format, file_size, manifest_size;
};
constexpr uint64_t header_end = magic.size() + sizeof(Header), checksum_size = sizeof(uint64_t);

uint64_t aligned(uint64_t offset) { return offset + -offset % alignment; }

template <class T>
std::string_view bytes_of(const T* first, size_t count = 1) {
  return {reinterpret_cast<const char*>(first), count * sizeof(T)};
}

uint64_t combined(const std::vector<uint64_t>& hashes) {
  return hash64(bytes_of(hashes.data(), hashes.size()));
}

/// Passes bytes on a block at a time, and ends them with their checksum.
class SealedStream {
 public:
  explicit SealedStream(const Sink& sink) : sink_(sink) {}

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::string_view part = bytes.substr(0, block_size - block_.size());
      block_ += part;
      size_ += part.size();
      bytes.remove_prefix(part.size());
      if (block_.size() == block_size) flush();
    }
  }

  void pad_to(uint64_t size) { append(std::string(size - size_, '\0')); }

  void seal() {
    if (!block_.empty()) flush();
    const uint64_t checksum = combined(hashes_);
    sink_(bytes_of(&checksum));
  }

 private:
  void flush() {
    hashes_.push_back(hash64(block_));
    sink_(block_);
    block_.clear();
  }

  const Sink& sink_;
  std::string block_;
  std::vector<uint64_t> hashes_;
  uint64_t size_ = 0;
};

}  // namespace

Extent ContainerWriter::add(const Blob& bytes) {
  const Extent extent = {aligned(size_), static_cast<uint64_t>(bytes.size())};
  pieces_.emplace_back(extent, bytes);
  size_ = extent.offset + extent.size;
  return extent;
}

Extent ContainerWriter::add(const MappedFile& file) {
  return add(file.blob(DType::U8, {std::ssize(file.bytes())}, file.bytes()));
}

Extent ContainerWriter::add(std::string_view bytes) { return add(*MappedFile::copy_of(bytes)); }

void ContainerWriter::write(std::string_view manifest, const Sink& sink) const {
  const uint64_t start = aligned(header_end + manifest.size());
  const Header header = {newest_format, start + size_ + checksum_size, manifest.size()};
  SealedStream stream(sink);
  stream.append(magic);
  stream.append(bytes_of(&header));
  stream.append(manifest);
  stream.pad_to(start);
  for (const auto& [extent, bytes] : pieces_) {
    stream.pad_to(start + extent.offset);
    stream.append({bytes.load().data<char>(), extent.size});
  }
  stream.seal();
}

Container::Container(std::shared_ptr<MappedFile> file) : file_(std::move(file)) {
  const std::string_view bytes = file_->bytes();
  if (bytes.size() < header_end + checksum_size) fail_damaged(format("it has only {} bytes", bytes.size()));
  Header header = {};
  std::memcpy(&header, bytes.data() + magic.size(), sizeof header);
  if (header.format > newest_format)
    fail_newer(format("it has format {}, and this release reads up to {}", header.format, newest_format));
  if (header.file_size != bytes.size()) {
    fail_damaged(format("it {} {} bytes, not {}", bytes.size() < header.file_size ? "is cut short at" : "has",
                        bytes.size(), header.file_size));
  }
  const uint64_t checksum = checksum_of(*file_), end = bytes.size() - checksum_size;
  if (!bytes.ends_with(bytes_of(&checksum))) fail_damaged("its checksum does not match");
  if (header.format == 0 || header.manifest_size > end || aligned(header_end + header.manifest_size) > end)
    fail_damaged("its header is malformed");
  manifest_ = bytes.substr(header_end, header.manifest_size);
  pieces_ = bytes.substr(0, end).substr(aligned(header_end + header.manifest_size));
}

std::string_view Container::piece(Extent extent) const {
  if (extent.offset % alignment != 0 || extent.offset > pieces_.size() ||
      extent.size > pieces_.size() - extent.offset)
    fail_damaged("its manifest points outside it");
  return pieces_.substr(extent.offset, extent.size);
}

bool starts_as_container(std::string_view bytes) {
  size_t matches = 0;
  for (size_t i = 0; i < std::min(magic.size(), bytes.size()); ++i) matches += size_t{bytes[i] == magic[i]};
  return matches + 1 >= magic.size();
}

uint64_t checksum_of(const MappedFile& file) {
  const std::string_view bytes = file.bytes().substr(0, file.bytes().size() - checksum_size);
  std::vector<uint64_t> hashes((bytes.size() + block_size - 1) / block_size);
  parallel_for(std::ssize(hashes), 4, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const std::string_view block = bytes.substr(i * block_size, block_size);
      hashes[i] = hash64(block);
      file.release(block);  // Most of the source is never read again.
    }
  });
  return combined(hashes);
}

void fail_damaged(std::string_view cause) {
  fail("the saved program is damaged: {}; copy it again, or compile its model again", cause);
}

void fail_newer(std::string_view cause) {
  fail("the saved program is from a newer Ferrule: {}; upgrade, or compile its model again", cause);
}

}  // namespace ferrule::saved
