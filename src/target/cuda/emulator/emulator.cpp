// A GPU on the host, for tests. It refuses whatever a card would, and makes silent mistakes loud.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "target/cuda/driver/compiling_gpu.hpp"
#include "target/cuda/driver/nvrtc.hpp"
#include "target/cuda/driver/tensor_map.hpp"
#include "target/cuda/emulator/grid.hpp"
#include "target/cuda/emulator/guarded_memory.hpp"
#include "target/cuda/emulator/host_compiler.hpp"

namespace ferrule::cuda {
namespace {

/// An H100's, with few enough multiprocessors for small tests to fill them.
constexpr GpuProperties emulated_properties = {
    .architecture = 90, .multiprocessors = 4, .shared_bytes_per_block = 227 << 10, .is_emulated = true};

/// The live buffers.
class Heap : public std::enable_shared_from_this<Heap> {
 public:
  std::shared_ptr<void> allocate(int64_t bytes, bool poisoned) {
    std::unique_lock lock(mutex_);
    const auto buffer = buffers_.emplace(buffers_.end(), bytes, 256);
    lock.unlock();
    if (poisoned) buffer->fill_with_poison();
    return {buffer->data(), [heap = shared_from_this(), buffer](void*) {
              const std::scoped_lock erasing(heap->mutex_);
              heap->buffers_.erase(buffer);
            }};
  }

  bool contains(const void* start, int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(buffers_, [&](const auto& buffer) { return buffer.contains(start, bytes); });
  }

  void check_copy(const void* device, int64_t bytes) {
    if (contains(device, bytes)) return;
    fail<RunError>("a copy of {} bytes lies outside every buffer of the emulated GPU", bytes);
  }

  void check_overruns(const std::string& kernel) {
    const std::scoped_lock lock(mutex_);
    for (GuardedMemory& buffer : buffers_) {
      if (!buffer.take_overrun()) continue;
      fail<RunError>("emulated kernel {}: a thread wrote just outside a buffer of {} bytes", kernel,
                     buffer.size());
    }
  }

 private:
  std::mutex mutex_;
  std::list<GuardedMemory> buffers_;
};

/// Like a card's, a recording holds the launches with their arguments, and nothing runs while it is made.
class EmulatedQueue final : public Queue {
 public:
  explicit EmulatedQueue(std::shared_ptr<Heap> heap) : heap_(std::move(heap)) {}

  void submit(std::function<void()> launch) {
    if (recording_) {
      recording_->push_back(std::move(launch));
    } else {
      launch();
    }
  }

  void synchronize() override { FERRULE_ASSERT(!recording_); }

  std::function<void()> record(std::function<void()> issue) override {
    FERRULE_ASSERT(!recording_);
    recording_ = std::make_shared<Launches>();
    try {
      issue();
    } catch (...) {
      recording_.reset();
      throw;
    }
    return [launches = std::exchange(recording_, nullptr)] {
      for (const auto& launch : *launches) launch();
    };
  }

  void upload(void* device, const void* host, int64_t bytes) override { copy(device, host, bytes, device); }
  void download(void* host, const void* device, int64_t bytes) override { copy(host, device, bytes, device); }
  void copy(void* to, const void* from, int64_t bytes) override {
    if (bytes == 0) return;
    submit([heap = heap_, to, from, bytes] {
      heap->check_copy(from, bytes), heap->check_copy(to, bytes);
      std::memcpy(to, from, bytes);
    });
  }

 private:
  using Launches = std::vector<std::function<void()>>;

  void copy(void* to, const void* from, int64_t bytes, const void* device) {
    FERRULE_ASSERT(!recording_);
    if (bytes == 0) return;
    heap_->check_copy(device, bytes);
    std::memcpy(to, from, bytes);
  }

  std::shared_ptr<Heap> heap_;
  std::shared_ptr<Launches> recording_;
};

class EmulatedFunction final : public Function {
 public:
  EmulatedFunction(std::string name, std::shared_ptr<const emulated::Entry> entry, std::shared_ptr<Heap> heap)
      : kernel_(std::make_shared<Kernel>(std::move(name), std::move(entry), std::move(heap))) {}

  void launch(Queue& queue, const LaunchShape& shape, std::span<const std::byte> parameter) const override {
    check_limits(shape, parameter.size());
    dynamic_cast<EmulatedQueue&>(queue).submit([kernel = kernel_, shape,
                                                bytes = std::vector(parameter.begin(), parameter.end())] {
      run_grid(kernel->name, *kernel->entry, shape, bytes.data(), hash64(kernel->name) + kernel->launches++);
      kernel->heap->check_overruns(kernel->name);
    });
  }

 private:
  struct Kernel {
    Kernel(std::string name, std::shared_ptr<const emulated::Entry> entry, std::shared_ptr<Heap> heap)
        : name(std::move(name)), entry(std::move(entry)), heap(std::move(heap)) {}

    std::string name;
    std::shared_ptr<const emulated::Entry> entry;
    std::shared_ptr<Heap> heap;
    std::atomic<uint64_t> launches = 0;
  };

  void check_limits(const LaunchShape& shape, size_t parameter_bytes) const {
    const auto require = [&](const char* what, uint64_t value, uint64_t least, uint64_t most) {
      if (value >= least && value <= most) return;
      fail<RunError>("emulated kernel {}: {} is {}, outside [{}, {}]", kernel_->name, what, value, least,
                     most);
    };
    require("the grid's first size", shape.grid[0], 1, INT32_MAX);
    require("the grid's second or third size", std::max(shape.grid[1], shape.grid[2]), 1, 65535);
    require("the size of a cluster", shape.cluster, 1, 8);
    require("the number of blocks outside clusters", shape.grid[0] % shape.cluster, 0, 0);
    require("the number of threads", shape.threads, 1, std::min(kernel_->entry->max_threads, 1024U));
    require("the size of shared memory", shape.shared_bytes, 0, emulated_properties.shared_bytes_per_block);
    require("the size of the parameter", parameter_bytes, kernel_->entry->parameter_bytes, 32764);
  }

  std::shared_ptr<Kernel> kernel_;
};

class Emulator final : public CompilingGpu {
 public:
  std::string description() const override { return "emulated GPU (sm_90)"; }
  const GpuProperties& properties() const override { return emulated_properties; }
  std::shared_ptr<void> allocate(int64_t bytes) override { return heap_->allocate(bytes, true); }
  std::shared_ptr<void> allocate_shared(int64_t bytes) override { return heap_->allocate(bytes, false); }
  std::unique_ptr<Queue> create_queue() override { return std::make_unique<EmulatedQueue>(heap_); }
  bool can_address(const void* start, int64_t bytes) const override { return heap_->contains(start, bytes); }
  void make_current() const override {}
  device::TensorMap encode(const device::TensorMapFields& fields) const override {
    FERRULE_ASSERT(can_encode(fields));
    device::TensorMap map = {};
    std::memcpy(&map, &fields, sizeof(fields));
    return map;
  }
  void* native_stream(Queue& /*queue*/) const override { FERRULE_UNREACHABLE(); }

 private:
  std::vector<Image> build(const Batch& kernels) override {
    // The cubins are not used: making them proves that the same text compiles for a card.
    if (has_nvrtc())
      build_images(nvrtc_toolchain(emulated_properties.architecture, LogLevel::Warning), kernels);
    return build_images(toolchain_, kernels);
  }

  Functions load(const Image& image) override {
    Functions functions;
    const auto entries = load_entries(image);
    for (size_t i = 0; i < entries.size(); ++i) {
      const std::string& name = image.kernels[i]->name;
      functions[name] = std::make_unique<EmulatedFunction>(name, entries[i], heap_);
    }
    return functions;
  }

  Toolchain toolchain_ = host_toolchain();
  std::shared_ptr<Heap> heap_ = std::make_shared<Heap>();
};

}  // namespace

std::shared_ptr<Gpu> open_emulator() { return std::make_shared<Emulator>(); }

}  // namespace ferrule::cuda
