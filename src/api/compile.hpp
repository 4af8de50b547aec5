#pragma once

#include "passes/low_precision.hpp"
#include "runtime/context.hpp"

namespace ferrule {

enum class TargetKind {
  /// The GPU if there is one, else the CPU.
  Best,
  Ref,
  Cpu,
  /// An InputError that names what is missing if there is none.
  Gpu,
  /// The GPU's generated kernels, run on the host. `Gpu` means this while the GpuEmulate setting is on.
  Emulated,
};

struct CompileOptions {
  TargetKind target = TargetKind::Best;
  /// F16 or BF16: the type to which float work is narrowed.
  std::optional<DType> precision = std::nullopt;
  /// With a precision, float inputs and outputs take that type too.
  bool narrow_io = false;
  /// Allows TF32 contractions, and the tanh form of GELU in 16-bit graphs.
  bool fast_math = true;
  /// 0 for all cores.
  int threads = 0;
  /// Times every configuration for each contraction that has not been tuned yet.
  bool exhaustive_tune = false;
  LowPrecision low_precision = {};
  Calibration calibration = {};
};

/// A GPU is opened once in a process.
std::shared_ptr<Target> open_target(TargetKind kind, int threads = 0);

std::shared_ptr<const Program> compile(Graph graph, const CompileOptions& options);
/// On a target that the options have opened, as one of several programs of a model.
std::shared_ptr<const Program> compile(Graph graph, const CompileOptions& options,
                                       std::shared_ptr<Target> target, std::shared_ptr<ModelCache> cache,
                                       SetupTimes so_far);

}  // namespace ferrule
