// The memory of the tensors that the library allocates.
#pragma once

#include <mutex>
#include <utility>

#include "capi/tensor.hpp"

namespace ferrule::capi {

/// Frees its tensor unless that has been given away.
class OwnedTensor {
 public:
  OwnedTensor() = default;
  explicit OwnedTensor(const ferrule_tensor& tensor) : tensor_(tensor) {}
  OwnedTensor(OwnedTensor&& other) noexcept : tensor_(other.release()) {}
  OwnedTensor& operator=(OwnedTensor&& other) noexcept {
    std::swap(tensor_, other.tensor_);
    return *this;
  }
  ~OwnedTensor() { ferrule_tensor_free(&tensor_); }

  explicit operator bool() const { return tensor_.storage != nullptr; }
  TensorView view() const { return view_of(tensor_); }
  ferrule_tensor release() { return std::exchange(tensor_, {}); }

 private:
  ferrule_tensor tensor_ = {};
};

/// Keeps the latest freed blocks for later tensors. Allocating on a GPU is slow, freeing there waits for the
/// whole device, and an address that comes again finds its recording.
///
/// A block may still be in use by queued work when it is freed, so it returns only to the same stream.
class Stock : public std::enable_shared_from_this<Stock> {
 public:
  explicit Stock(size_t most_blocks);
  ~Stock();

  /// Dense. It may outlive the stock.
  OwnedTensor allocate(DType dtype, std::span<const int64_t> shape, ferrule_memory memory, void* stream);
  void keep(std::unique_ptr<ferrule_storage> block);
  void clear();

 private:
  size_t most_blocks_;
  std::mutex mutex_;
  /// The latest last.
  std::vector<std::unique_ptr<ferrule_storage>> blocks_;
};

/// From no stock.
OwnedTensor allocate(DType dtype, std::span<const int64_t> shape, ferrule_memory memory);

}  // namespace ferrule::capi
