#include "target/cuda/driver/driver.hpp"

#include <pthread.h>

#include <bit>
#include <mutex>
#include <utility>

#include "base/out_of_memory.hpp"
#include "target/cuda/cuda.hpp"

namespace ferrule::cuda {
namespace {

/// This process is a copy of one that had opened a card. It must not touch the driver, whose threads are
/// gone.
bool is_forked = false;

thread_local CUcontext displaced_context = nullptr;

}  // namespace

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
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail<OutOfMemory>("the GPU is out of memory, in {}", call);
  if (result != CUDA_SUCCESS) fail<RunError>("{} failed: {}", call, describe(result));
}

void restore_callers_context() {
  if (displaced_context != nullptr) driver().cuCtxSetCurrent(std::exchange(displaced_context, nullptr));
}

CardContext::CardContext(CUdevice device) : device_(device) {
  FERRULE_CU(cuDevicePrimaryCtxRetain, &handle_, device);
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

CardContext::~CardContext() {
  if (!is_forked) driver().cuDevicePrimaryCtxRelease(device_);
}

CUresult CardContext::try_to_make_current() const {
  if (is_forked) return CUDA_ERROR_NOT_INITIALIZED;
  CUcontext current = nullptr;
  const CUresult result = driver().cuCtxGetCurrent(&current);
  if (result != CUDA_SUCCESS || current == handle_) return result;
  displaced_context = current;
  return driver().cuCtxSetCurrent(handle_);
}

void CardContext::make_current() const {
  if (is_forked) {
    fail<RunError>(
        "the GPU cannot be used after a fork from a process that has used it; start workers with \"spawn\", "
        "or "
        "fork first");
  }
  check(try_to_make_current(), "cuCtxSetCurrent");
}

void CardContext::synchronize() const {
  make_current();
  const std::scoped_lock lock(capturing_);
  check(driver().cuCtxSynchronize(), "cuCtxSynchronize");
}

std::shared_ptr<CUevent_st> CardContext::create_event() const {
  make_current();
  CUevent event = nullptr;
  FERRULE_CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return own(event, driver().cuEventDestroy);
}

bool CardContext::can_address(const void* pointer) const {
  make_current();
  CUdeviceptr address = 0;
  const CUresult result =
      driver().cuPointerGetAttribute(&address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, device_address(pointer));
  // Any other failure is the context's, and the next call reports it.
  return result != CUDA_ERROR_INVALID_VALUE;
}

std::shared_ptr<void> CardContext::allocate(size_t bytes) const {
  make_current();
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t free = 0, total = 0;
    FERRULE_CU(cuMemGetInfo, &free, &total);
    fail<OutOfMemory>("the GPU is out of memory: {} MiB more are needed, and {} of its {} MiB are free",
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
