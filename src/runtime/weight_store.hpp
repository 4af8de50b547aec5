#pragma once

#include <map>
#include <mutex>

#include "base/blob.hpp"
#include "device/device.hpp"

namespace ferrule {

/// A constant, in the layout that a step asks for.
struct WeightRequest {
  Blob blob;
  std::optional<Packing> packing;

  std::string key() const { return blob.key() + (packing ? " as " + packing->key : ""); }
  int64_t bytes() const { return packing ? packing->bytes : byte_size(blob.dtype(), blob.size()); }
};

/// A model's constants on its device: one copy of each in each layout, for as long as any program holds it.
class WeightPool {
 public:
  /// Bytes that are ready for the device, by key.
  using Saved = std::map<std::string, Blob>;

  explicit WeightPool(Saved saved) : saved_(std::move(saved)) {}

  /// Loads side by side those that are not there yet.
  std::vector<std::shared_ptr<void>> fetch(Device& device, std::span<const WeightRequest* const> requests);
  /// The saved ones, and those that took any work to make. `device` must outlive the blobs.
  Saved worth_saving(Device& device) const;

 private:
  struct Entry {
    std::weak_ptr<void> memory;
    int64_t bytes = 0;
    bool took_work = false;
  };
  Tensor prepare(const WeightRequest& request) const;

  const Saved saved_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

/// One program's hold on the constants that it has used.
class WeightStore {
 public:
  using Request = WeightRequest;

  WeightStore(Device& device, WeightPool& pool) : device_(device), pool_(pool) {}

  /// The address of each.
  std::vector<void*> fetch(const std::vector<Request>& requests);
  int64_t bytes() const;

 private:
  Device& device_;
  WeightPool& pool_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<void>> held_;
  int64_t bytes_ = 0;
};

}  // namespace ferrule
