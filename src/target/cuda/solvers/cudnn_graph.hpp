#pragma once

#include "device/device.hpp"
#include "target/cuda/solvers/cudnn_backend.hpp"
#include "target/cuda/solvers/fused_form.hpp"

namespace ferrule::cuda::cudnn {

/// A static convolution and its epilogue, described in the order that the precompiled engines fuse:
/// convolution, residual, bias, ReLU.
class ConvGraph {
 public:
  /// Throws Declined.
  ConvGraph(const ConvProblem& problem, cudnnHandle_t handle);

  const Descriptor& descriptor() const { return graph_; }
  /// The addresses for one execution.
  Descriptor variant_pack(const Arguments& arguments) const;

 private:
  /// One with no place is the output.
  Descriptor tensor(const View& view, std::optional<Place> place, bool is_virtual = false);
  Descriptor convolution(const ConvProblem& problem, const Descriptor& result);
  Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x,
                       const std::optional<Descriptor>& operand, const Descriptor& y) const;

  DType compute_type_;
  /// For a tensor that fits either layout, such as a 1 x 1 filter.
  bool prefers_channels_first_;
  int64_t tensor_count_ = 0;
  /// Of the tensors in memory.
  Ints ids_;
  std::vector<std::optional<Place>> places_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

}  // namespace ferrule::cuda::cudnn
