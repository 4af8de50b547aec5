#pragma once

#include <map>
#include <mutex>

#include "base/blob.hpp"
#include "device/device.hpp"

namespace ferrule {

/// A program's constants on its device: one copy of each for each layout that a step asks for.
class WeightStore {
 public:
  struct Request {
    Blob blob;
    std::optional<Packing> packing;
  };

  explicit WeightStore(Device& device) : device_(device) {}

  /// The address of each, loading side by side those that are not there yet.
  std::vector<void*> fetch(const std::vector<Request>& requests);
  int64_t bytes() const;

 private:
  struct Weight {
    std::shared_ptr<void> memory;
    int64_t bytes = 0;
  };
  Weight load(const Request& request) const;

  Device& device_;
  mutable std::mutex mutex_;
  std::map<std::string, Weight> weights_;
};

}  // namespace ferrule
