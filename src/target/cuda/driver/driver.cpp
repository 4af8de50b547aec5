#include "target/cuda/driver/driver.hpp"

#include <bit>

#include "base/error.hpp"

namespace ferrule::cuda {

const Driver& driver() {
  // Never destroyed: a static object may own a buffer.
  static const Driver* const calls = new Driver;
  return *calls;
}

std::string describe(CUresult result) {
  const char *name = nullptr, *meaning = nullptr;
  driver().cuGetErrorName(result, &name);
  driver().cuGetErrorString(result, &meaning);
  return name && meaning ? format("{} ({})", meaning, name) : format("error {}", static_cast<int>(result));
}

void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) fail<RunError>("{} failed: {}", call, describe(result));
}

CardContext::CardContext(CUdevice device) : device_(device) {
  FERRULE_CU(cuDevicePrimaryCtxRetain, &handle_, device);
}

CardContext::~CardContext() { driver().cuDevicePrimaryCtxRelease(device_); }

std::shared_ptr<void> CardContext::allocate(size_t bytes) const {
  make_current();
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t free = 0, total = 0;
    FERRULE_CU(cuMemGetInfo, &free, &total);
    fail<RunError>("the GPU is out of memory: {} MiB more are needed, and {} of its {} MiB are free",
                   (bytes + (1 << 20) - 1) >> 20, free >> 20, total >> 20);
  }
  check(result, "cuMemAlloc");
  return own(std::bit_cast<void*>(address), [](void* memory) { driver().cuMemFree(device_address(memory)); });
}

std::shared_ptr<void> CardContext::allocate_pinned(size_t bytes) const {
  make_current();
  void* memory = nullptr;
  FERRULE_CU(cuMemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  return own(memory, driver().cuMemFreeHost);
}

}  // namespace ferrule::cuda
