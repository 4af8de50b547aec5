#include <cstring>

#include "base/parallel.hpp"
#include "device/device.hpp"

namespace ferrule {
namespace {

class HostQueue final : public Queue {
 public:
  explicit HostQueue(int threads) : threads_(threads) {}

  void synchronize() override {}

  std::function<void()> record(std::function<void()> issue) override {
    return [threads = threads_, issue = std::move(issue)] {
      const ThreadLimit limit(threads);
      issue();
    };
  }

  void upload(void* device, const void* host, int64_t bytes) override { copy(device, host, bytes); }
  void download(void* host, const void* device, int64_t bytes) override { copy(host, device, bytes); }
  void copy(void* to, const void* from, int64_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

 private:
  int threads_;
};

class HostDevice final : public Device {
 public:
  HostDevice(std::string description, int threads)
      : description_(std::move(description)), threads_(threads) {}

  std::string description() const override { return description_; }
  bool is_host() const override { return true; }
  std::shared_ptr<void> allocate(int64_t bytes) override { return allocate_host(bytes); }
  std::unique_ptr<Queue> create_queue() override { return std::make_unique<HostQueue>(threads_); }

  std::shared_ptr<void> allocate_shared(int64_t bytes) override {
    std::shared_ptr<void> memory = allocate_host(bytes);
    std::memset(memory.get(), 0, bytes);
    return memory;
  }

 private:
  std::string description_;
  int threads_;
};

}  // namespace

std::shared_ptr<Device> make_host_device(std::string description, int threads) {
  return std::make_shared<HostDevice>(std::move(description), threads);
}

}  // namespace ferrule
