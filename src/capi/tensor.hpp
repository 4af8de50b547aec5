// Between the interface's tensors and ours.
#pragma once

#include "ferrule/ferrule.h"
#include "runtime/borrowed.hpp"

namespace ferrule::capi {

/// These two refuse what is out of range.
DType dtype_of(ferrule_dtype code);
size_t checked_rank(int32_t rank);
ferrule_dtype code_of(DType dtype);

/// A caller's tensor, with any strides.
struct TensorView : Borrowed {
  /// Null if it is dense and row-major.
  const int64_t* given_strides = nullptr;

  Ints strides() const;
  bool is_dense() const { return given_strides == nullptr; }
  bool is_aligned() const { return reinterpret_cast<uintptr_t>(data) % byte_size(dtype) == 0; }
  /// All the bytes from its lowest element to its highest.
  std::span<std::byte> extent() const;
};

/// Checks its memory and device.
bool is_on_host(const ferrule_tensor& tensor);
/// Checks the type, the shape and the strides.
TensorView layout_of(const ferrule_tensor& tensor);
/// Checks all.
TensorView view_of(const ferrule_tensor& tensor);
/// Refuses strides by which elements plainly share an address.
void check_writable(const TensorView& view);

/// Points into `tensor`.
ferrule_tensor expose(const Tensor& tensor, ferrule_memory memory = FERRULE_MEMORY_HOST);
/// "f32[2, 3]".
std::string describe(DType dtype, std::span<const int64_t> shape);

}  // namespace ferrule::capi
