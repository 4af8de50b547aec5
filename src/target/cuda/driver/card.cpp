// A real GPU, through the driver's interface.
#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "target/cuda/driver/compiling_gpu.hpp"
#include "target/cuda/driver/nvrtc.hpp"
#include "target/cuda/driver/stream.hpp"
#include "target/cuda/driver/tensor_map.hpp"

namespace ferrule::cuda {
namespace {

CUstream stream_of(Queue& queue) { return dynamic_cast<Stream&>(queue).handle(); }

class CardFunction final : public Function {
 public:
  CardFunction(std::shared_ptr<const CardContext> context, std::shared_ptr<CUmod_st> module, std::string name,
               const GpuProperties& properties)
      : context_(std::move(context)),
        module_(std::move(module)),
        name_(std::move(name)),
        starts_early_(properties.architecture >= 90 && !is_enabled(Setting::GpuDisablePdl)) {
    FERRULE_CU(cuModuleGetFunction, &handle_, module_.get(), name_.c_str());
    // Lifts the limit of 48 KiB. A launch still takes only what it asks for.
    int static_bytes = 0;
    FERRULE_CU(cuFuncGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle_);
    FERRULE_CU(cuFuncSetAttribute, handle_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               properties.shared_bytes_per_block - static_bytes);
  }

  void launch(Queue& queue, const LaunchShape& shape, std::span<const std::byte> parameter) const override {
    std::array<CUlaunchAttribute, 2> attributes = {};
    unsigned count = 0;
    if (starts_early_ && shape.may_start_early) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster > 1) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attributes[count++].value.clusterDim = {shape.cluster, 1, 1};
    }
    const CUlaunchConfig config = {.gridDimX = shape.grid[0],
                                   .gridDimY = shape.grid[1],
                                   .gridDimZ = shape.grid[2],
                                   .blockDimX = shape.threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .sharedMemBytes = shape.shared_bytes,
                                   .hStream = stream_of(queue),
                                   .attrs = attributes.data(),
                                   .numAttrs = count};
    void* argument = const_cast<std::byte*>(parameter.data());
    context_->make_current();
    const CUresult result = driver().cuLaunchKernelEx(&config, handle_, &argument, nullptr);
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY)
      return check(result, "cuLaunchKernelEx");
    fail<RunError>("cuLaunchKernelEx failed for {} (grid {}, {} threads, {} shared bytes): {}", name_,
                   join(shape.grid, " x "), shape.threads, shape.shared_bytes, describe(result));
  }

 private:
  std::shared_ptr<const CardContext> context_;
  std::shared_ptr<CUmod_st> module_;
  std::string name_;
  bool starts_early_;
  CUfunction handle_ = nullptr;
};

class Card final : public CompilingGpu, public std::enable_shared_from_this<Card> {
 public:
  Card(CUdevice device, std::string description, const GpuProperties& properties)
      : description_(std::move(description)),
        properties_(properties),
        toolchain_(nvrtc_toolchain(properties.architecture, LogLevel::Debug)),
        context_(std::make_shared<CardContext>(device)),
        staging_(*context_) {}

  std::string description() const override { return description_; }
  const GpuProperties& properties() const override { return properties_; }
  void make_current() const override { context_->make_current(); }
  void* native_stream(Queue& queue) const override { return stream_of(queue); }

  device::TensorMap encode(const device::TensorMapFields& fields) const override {
    make_current();
    return encode_tensor_map(fields);
  }

  // The driver refuses a size of 0.
  std::shared_ptr<void> allocate(int64_t bytes) override {
    return context_->allocate(std::max<int64_t>(bytes, 1));
  }

  std::shared_ptr<void> allocate_shared(int64_t bytes) override {
    auto memory = context_->allocate_pinned(std::max<int64_t>(bytes, 1));
    std::memset(memory.get(), 0, bytes);
    return memory;
  }

  std::unique_ptr<Queue> create_queue() override {
    return std::make_unique<Stream>(context_, staging_, shared_from_this());
  }

  bool can_address(const void* start, int64_t bytes) const override {
    return context_->can_address(start) && context_->can_address(static_cast<const char*>(start) + bytes - 1);
  }

  void synchronize() override { context_->synchronize(); }

  void order_streams(void* earlier, void* later) override {
    if (earlier == later) return;
    const auto event = context_->create_event();
    FERRULE_CU(cuEventRecord, event.get(), static_cast<CUstream>(earlier));
    FERRULE_CU(cuStreamWaitEvent, static_cast<CUstream>(later), event.get(), 0);
  }

 private:
  std::vector<Image> build(const Batch& kernels) override { return build_images(toolchain_, kernels); }

  Functions load(const Image& image) override {
    make_current();
    CUmodule handle = nullptr;
    FERRULE_CU(cuModuleLoadData, &handle, image.bytes.data());
    const auto module = context_->own(handle, driver().cuModuleUnload);
    Functions functions;
    for (const KernelSource* kernel : image.kernels)
      functions[kernel->name] = std::make_unique<CardFunction>(context_, module, kernel->name, properties_);
    return functions;
  }

  std::string description_;
  GpuProperties properties_;
  Toolchain toolchain_;
  std::shared_ptr<const CardContext> context_;
  Staging staging_;
};

CUdevice first_device() {
  CUdevice device = 0;
  CUresult result = driver().cuInit(0);
  if (result == CUDA_SUCCESS) result = driver().cuDeviceGet(&device, 0);
  if (result != CUDA_SUCCESS) fail("the NVIDIA driver has no usable GPU: {}", describe(result));
  int version = 0;
  FERRULE_CU(cuDriverGetVersion, &version);
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail("the NVIDIA driver supports CUDA {}.{}, but this build needs CUDA {}; update the driver",
         version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
  }
  return device;
}

GpuProperties properties_of(CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    FERRULE_CU(cuDeviceGetAttribute, &value, which, device);
    return value;
  };
  return {.architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                          attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .shared_bytes_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
}

}  // namespace

std::shared_ptr<Gpu> open_card() {
  const CUdevice device = first_device();
  const GpuProperties properties = properties_of(device);
  std::array<char, 256> name = {};
  FERRULE_CU(cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device);
  const std::string description = format("{} (sm_{})", name.data(), properties.architecture);
  if (properties.architecture < 80) fail("{} is too old: Ferrule needs sm_80 or later", description);
  return std::make_shared<Card>(device, description, properties);
}

}  // namespace ferrule::cuda
