#pragma once

namespace ferrule {

/// Whether the build found NVTX's headers, which come with the CUDA toolkit.
bool has_nvtx();

/// A range of this thread in the NVTX domain "Ferrule", until the scope ends. With no profiler attached it
/// costs a few nanoseconds.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name);
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();
};

}  // namespace ferrule
