// From kernel sources to loadable images: batching and caching, whichever the compiler.
#pragma once

#include "base/embedded_file.hpp"
#include "target/cuda/driver/gpu.hpp"

namespace ferrule::cuda {

/// The files of kernels/.
std::span<const EmbeddedFile> kernel_headers();

using Batch = std::vector<const KernelSource*>;

/// The text that defines all of `batch`. Compilers' messages place a kernel's lines in NAME.cu.
std::string translation_unit(const Batch& batch);

struct Toolchain {
  /// The compiler, its version and its flags.
  std::string identity;
  /// Returns an image. Called from several threads at once.
  std::function<std::string(const Batch&)> compile;
};

struct Image {
  std::string bytes;
  /// The wanted kernels that it holds.
  Batch kernels;
};

/// Each kernel comes from the disk cache, whatever batch it was first compiled in; the rest are compiled in
/// one batch for each core, and stored.
std::vector<Image> build_images(const Toolchain& toolchain, const Batch& kernels);

}  // namespace ferrule::cuda
