// NVIDIA's run-time compiler. None of this needs a card.
#pragma once

#include "base/log.hpp"
#include "target/cuda/driver/toolchain.hpp"

namespace ferrule::cuda {

bool has_nvrtc();

struct NvrtcOutput {
  /// The cubin is empty if only PTX was asked for.
  std::string ptx, cubin;
  /// Warnings, register spills among them.
  std::string log;
};

enum class NvrtcStage { Ptx, Cubin };

/// `architecture` is 90 for sm_90. A missing NVRTC is an InputError, and text that it rejects an
/// InternalError that holds the log.
NvrtcOutput compile_with_nvrtc(const Batch& batch, int architecture, NvrtcStage stage = NvrtcStage::Cubin);

/// Makes cubins, and logs the compiler's warnings at `warning_level`.
Toolchain nvrtc_toolchain(int architecture, LogLevel warning_level);

}  // namespace ferrule::cuda
