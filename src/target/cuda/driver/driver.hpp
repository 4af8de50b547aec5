// The one table of the driver's calls, and ownership of what they create. Private to this folder.
#pragma once

#include <cuda.h>

#include <memory>
#include <shared_mutex>

#include "target/cuda/driver/library.hpp"

namespace ferrule::cuda {

struct Driver {
  SharedLibrary library{"libcuda.so.1", "the NVIDIA driver"};
  FERRULE_IMPORT(cuInit);
  FERRULE_IMPORT(cuDriverGetVersion);
  FERRULE_IMPORT(cuGetErrorName);
  FERRULE_IMPORT(cuGetErrorString);
  FERRULE_IMPORT(cuDeviceGet);
  FERRULE_IMPORT(cuDeviceGetName);
  FERRULE_IMPORT(cuDeviceGetAttribute);
  FERRULE_IMPORT(cuDevicePrimaryCtxRetain);
  FERRULE_IMPORT(cuDevicePrimaryCtxRelease);
  FERRULE_IMPORT(cuCtxGetCurrent);
  FERRULE_IMPORT(cuCtxSetCurrent);
  FERRULE_IMPORT(cuCtxSynchronize);
  FERRULE_IMPORT(cuPointerGetAttribute);
  FERRULE_IMPORT(cuMemGetInfo);
  FERRULE_IMPORT(cuMemAlloc);
  FERRULE_IMPORT(cuMemFree);
  FERRULE_IMPORT(cuMemHostAlloc);
  FERRULE_IMPORT(cuMemFreeHost);
  FERRULE_IMPORT(cuMemcpyHtoDAsync);
  FERRULE_IMPORT(cuMemcpyDtoHAsync);
  FERRULE_IMPORT(cuMemcpyDtoDAsync);
  FERRULE_IMPORT(cuStreamCreate);
  FERRULE_IMPORT(cuStreamDestroy);
  FERRULE_IMPORT(cuStreamSynchronize);
  FERRULE_IMPORT(cuStreamWaitEvent);
  FERRULE_IMPORT(cuStreamIsCapturing);
  FERRULE_IMPORT(cuStreamBeginCapture);
  FERRULE_IMPORT(cuStreamEndCapture);
  FERRULE_IMPORT(cuEventCreate);
  FERRULE_IMPORT(cuEventDestroy);
  FERRULE_IMPORT(cuEventRecord);
  FERRULE_IMPORT(cuEventSynchronize);
  FERRULE_IMPORT(cuGraphGetNodes);
  FERRULE_IMPORT(cuGraphDestroy);
  FERRULE_IMPORT(cuGraphInstantiateWithFlags);
  FERRULE_IMPORT(cuGraphUpload);
  FERRULE_IMPORT(cuGraphLaunch);
  FERRULE_IMPORT(cuGraphExecDestroy);
  FERRULE_IMPORT(cuModuleLoadData);
  FERRULE_IMPORT(cuModuleUnload);
  FERRULE_IMPORT(cuModuleGetFunction);
  FERRULE_IMPORT(cuFuncGetAttribute);
  FERRULE_IMPORT(cuFuncSetAttribute);
  FERRULE_IMPORT(cuLaunchKernelEx);
  FERRULE_IMPORT(cuTensorMapEncodeTiled);
  FERRULE_IMPORT(cuTensorMapEncodeIm2col);
};

/// A missing driver is an InputError.
const Driver& driver();

/// "out of memory (CUDA_ERROR_OUT_OF_MEMORY)".
std::string describe(CUresult result);
/// Any failure is a RunError, or an OutOfMemory, that names the call.
void check(CUresult result, const char* call);

#define FERRULE_CU(call, ...) ::ferrule::cuda::check(::ferrule::cuda::driver().call(__VA_ARGS__), #call)

/// A card's primary context, which other libraries in the process share. Everything made in it keeps it
/// alive, so owners can die in any order.
class CardContext : public std::enable_shared_from_this<CardContext> {
 public:
  explicit CardContext(CUdevice device);
  CardContext(const CardContext&) = delete;
  CardContext& operator=(const CardContext&) = delete;
  ~CardContext();

  /// Remembers whichever other context it displaces, for `restore_callers_context`.
  void make_current() const;
  /// Waits for all streams, once none of ours is being captured.
  void synchronize() const;
  /// To be held during a capture, which a wait for the whole context would spoil.
  std::shared_lock<std::shared_mutex> hold_off_waits() const { return std::shared_lock(capturing_); }

  /// Errors of `destroy` are dropped: after a fault, or once the process is exiting, every call fails.
  template <class T, class Destroy>
  std::shared_ptr<T> own(T* object, Destroy destroy) const {
    return {object, [context = shared_from_this(), destroy = std::move(destroy)](T* dying) {
              if (context->try_to_make_current() == CUDA_SUCCESS) destroy(dying);
            }};
  }

  std::shared_ptr<void> allocate(size_t bytes) const;
  /// Page-locked host memory, which kernels can use at the same address.
  std::shared_ptr<void> allocate_pinned(size_t bytes) const;
  /// With no timing.
  std::shared_ptr<CUevent_st> create_event() const;
  bool can_address(const void* pointer) const;

 private:
  CUresult try_to_make_current() const;

  mutable std::shared_mutex capturing_;
  CUdevice device_;
  CUcontext handle_ = nullptr;
};

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace ferrule::cuda
