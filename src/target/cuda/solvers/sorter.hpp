#pragma once

#include "target/cuda/solvers/own_launch.hpp"

namespace ferrule::cuda {

/// The kernels of top_k.cuh, for elements of one type.
class Sorter {
 public:
  Sorter(Gpu& gpu, DType dtype);

  struct Job {
    /// [rows, length], and i64[rows, k].
    Word values, positions;
    int64_t rows, length, k;
    bool largest;
  };
  /// Appends the passes, and the workspace that they need. `k` is at least 1.
  void append(LaunchSequence& sequence, const Job& job) const;

 private:
  std::shared_ptr<const Function> sort_tiles_, merge_runs_;
};

}  // namespace ferrule::cuda
