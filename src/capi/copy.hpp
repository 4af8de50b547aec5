#pragma once

#include "capi/tensor.hpp"
#include "device/device.hpp"

namespace ferrule::capi {

enum class Wait { No, Yes };

/// Between any memories and strides. With a GPU on either side it is work in `stream`, and the host's side is
/// free to be used on return.
void copy(const TensorView& to, const TensorView& from, void* stream, Wait wait);
Tensor host_copy(const TensorView& view);

/// A pointer to the host that a kernel followed would end all use of the GPU in this process.
void check_on_gpu(const TensorView& view, const Device& gpu);

}  // namespace ferrule::capi
