#include "target/cuda/gemm/work.hpp"

namespace ferrule::cuda::gemm {

Work::Work(const Problem& problem) : geometry(geometry_of(problem)) {
  const auto* product = product_in(problem);
  epilogue = describe_fused(product != nullptr ? product->epilogue : conv_in(problem)->epilogue,
                            geometry.columns / geometry.parts, geometry.lanes(), 0, problem.fast_math);
  if (const auto* prepared = problem.as<PreparedConvProblem>()) {
    if (geometry.lanes() != geometry.alignment()) throw Unsuited{"takes no prologue in 8 bits"};
    // It would turn the zeros that fill a partial vector into anything, NaN included.
    if (geometry.channels % geometry.lanes() != 0)
      throw Unsuited{"a prologue needs whole vectors of channels"};
    prologue = describe_fused(prepared->prologue, geometry.channels, geometry.lanes(),
                              static_cast<int>(epilogue.loads.size()), problem.fast_math);
  }
}

}  // namespace ferrule::cuda::gemm
