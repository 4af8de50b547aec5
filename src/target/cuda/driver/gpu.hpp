// A device that runs CUDA text: a card, or the emulator.
#pragma once

#include <array>
#include <vector>

#include "device/device.hpp"
#include "target/cuda/kernels/tensor_map.cuh"

namespace ferrule::cuda {

struct GpuProperties {
  /// 90 for sm_90.
  int architecture = 0;
  int multiprocessors = 0;
  /// The most that one block can opt in to.
  int shared_bytes_per_block = 0;
  bool is_emulated = false;
};

/// One kernel. Its text is compiled inside `namespace ferrule::device`, after prelude.cuh, math.cuh and its
/// own headers, and defines `FERRULE_KERNEL(name, threads, min_blocks)(const name_params p) { ... }`: exactly
/// one parameter, a struct, which `launch` passes by its bytes. Every other name that it defines starts with
/// `name`.
struct KernelSource {
  /// An identifier. Equal names mean equal kernels.
  std::string name;
  /// Files of kernels/, such as "attention.cuh".
  std::vector<std::string> headers;
  std::string text;
};

struct LaunchShape {
  std::array<unsigned, 3> grid = {1, 1, 1};
  /// Blocks are one-dimensional.
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  /// How many neighbours along the grid's first axis run together and can reach each other. From sm_90 on.
  unsigned cluster = 1;
  /// Blocks that start early crowd onto whichever multiprocessors the kernel before leaves free. A few blocks
  /// with much to do lose more by that than they gain.
  bool may_start_early = true;
};

/// A kernel that is loaded, or will be by the next `Gpu::compile_requested`.
class Function {
 public:
  virtual ~Function() = default;
  /// Every kernel calls `wait_for_previous_kernel()` before it writes memory or reads any but constants, so a
  /// card that can starts it while the one before still runs.
  virtual void launch(Queue& queue, const LaunchShape& shape, std::span<const std::byte> parameter) const = 0;
};

class Gpu : public Device {
 public:
  virtual const GpuProperties& properties() const = 0;
  /// Cheap. Kernels of one name are compiled once.
  virtual std::shared_ptr<const Function> request(KernelSource source) = 0;
  /// Loads all that was requested, from the disk cache or else compiled in one batch for each core.
  virtual void compile_requested() = 0;
  /// From sm_90 on. Allocates nothing.
  virtual device::TensorMap encode(const device::TensorMapFields& fields) const = 0;

  // For vendor libraries; a card only.

  /// Makes the card's context current on this thread.
  virtual void make_current() const = 0;
  /// The CUstream behind one of this device's queues.
  virtual void* native_stream(Queue& queue) const = 0;
};

/// The first card. An InputError names what is missing: the driver, a card of sm_80 or later, or NVRTC.
std::shared_ptr<Gpu> open_card();

/// Compiles the same text with the host compiler, and runs a fibre for each thread.
std::shared_ptr<Gpu> open_emulator();

}  // namespace ferrule::cuda
