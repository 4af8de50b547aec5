#include "capi/storage.hpp"

#include <algorithm>
#include <bit>

#include "api/compile.hpp"
#include "base/out_of_memory.hpp"
#include "capi/status.hpp"

struct ferrule_storage {
  /// Blocks of one kind can stand in for each other.
  struct Kind {
    ferrule_memory memory = FERRULE_MEMORY_HOST;
    int64_t bytes = 0;
    const void* stream = nullptr;
    bool operator==(const Kind&) const = default;
  };
  Kind kind;
  std::shared_ptr<void> elements;
  ferrule::Shape shape = {};
  std::weak_ptr<ferrule::capi::Stock> stock = {};
};

namespace ferrule::capi {
namespace {

using Block = std::unique_ptr<ferrule_storage>;

/// Eight sizes for each power of two, so that outputs of open sizes find blocks too.
int64_t size_class(int64_t bytes) {
  const int64_t step = std::max<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8, 256);
  return std::max((bytes + step - 1) / step * step, step);
}

/// CUDA's handle 1 is another name for the default stream, and 2 means another stream in each thread.
const void* identity_of(void* stream) {
  thread_local const char this_threads = 0;
  const auto handle = reinterpret_cast<uintptr_t>(stream);
  return handle == 1 ? nullptr : handle == 2 ? &this_threads : stream;
}

Block new_block(const ferrule_storage::Kind& kind) {
  auto block = std::make_unique<ferrule_storage>(kind);
  switch (kind.memory) {
    case FERRULE_MEMORY_HOST: block->elements = allocate_host(kind.bytes); break;
    case FERRULE_MEMORY_GPU:
      block->elements = open_target(TargetKind::Gpu)->device().allocate(kind.bytes);
      break;
    case FERRULE_MEMORY_PINNED:
      block->elements = open_target(TargetKind::Gpu)->device().allocate_shared(kind.bytes);
      break;
    default: fail("{} is not a ferrule_memory", kind.memory);
  }
  return block;
}

int64_t bytes_of(DType dtype, std::span<const int64_t> shape) {
  return layout_of(
             {.dtype = code_of(dtype), .rank = static_cast<int32_t>(shape.size()), .shape = shape.data()})
      .bytes;
}

OwnedTensor tensor_in(Block block, DType dtype, std::span<const int64_t> shape) {
  block->shape.assign(shape.begin(), shape.end());
  return OwnedTensor({.data = block->elements.get(),
                      .dtype = code_of(dtype),
                      .rank = static_cast<int32_t>(shape.size()),
                      .shape = block->shape.data(),
                      .memory = block->kind.memory,
                      .storage = block.release()});
}

}  // namespace

Stock::Stock(size_t most_blocks) : most_blocks_(most_blocks) { blocks_.reserve(most_blocks + 1); }
Stock::~Stock() = default;

OwnedTensor Stock::allocate(DType dtype, std::span<const int64_t> shape, ferrule_memory memory,
                            void* stream) {
  const ferrule_storage::Kind kind = {memory, size_class(bytes_of(dtype, shape)),
                                      memory == FERRULE_MEMORY_GPU ? identity_of(stream) : nullptr};
  Block block;
  {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::find_if(blocks_.rbegin(), blocks_.rend(), [&](const Block& kept) { return kept->kind == kind; });
    if (found != blocks_.rend()) {
      block = std::move(*found);
      blocks_.erase(found.base() - 1);
    }
  }
  if (!block) {
    try {
      block = new_block(kind);
    } catch (const OutOfMemory&) {
      clear();
      block = new_block(kind);
    }
    block->stock = weak_from_this();
  }
  return tensor_in(std::move(block), dtype, shape);
}

void Stock::keep(Block block) {
  const std::lock_guard lock(mutex_);
  blocks_.push_back(std::move(block));
  if (blocks_.size() <= most_blocks_) return;
  // It dies as the parameter, outside the lock.
  block = std::move(blocks_.front());
  blocks_.erase(blocks_.begin());
}

void Stock::clear() {
  const std::lock_guard lock(mutex_);
  blocks_.clear();
}

OwnedTensor allocate(DType dtype, std::span<const int64_t> shape, ferrule_memory memory) {
  return tensor_in(new_block({memory, bytes_of(dtype, shape)}), dtype, shape);
}

}  // namespace ferrule::capi

using namespace ferrule::capi;

ferrule_status ferrule_tensor_allocate(ferrule_dtype dtype, const int64_t* shape, int32_t rank,
                                       ferrule_memory memory, ferrule_tensor* tensor) {
  return guarded([&] {
    ferrule_tensor& result = required(tensor, "tensor");
    result = allocate(dtype_of(dtype), required_array(shape, checked_rank(rank), "shape"), memory).release();
  });
}

void ferrule_tensor_free(ferrule_tensor* tensor) {
  if (tensor == nullptr) return;
  Block block(tensor->storage);
  *tensor = {.memory = tensor->memory, .device = tensor->device};
  if (!block) return;
  guarded([&] {
    if (const std::shared_ptr<Stock> stock = block->stock.lock()) stock->keep(std::move(block));
    block.reset();
  });
}
