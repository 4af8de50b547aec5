#include "target/cuda/gemm/work.hpp"

#include "target/cuda/gemm/packing.hpp"

namespace ferrule::cuda::gemm {
namespace {

Region main_epilogue(const Problem& problem) {
  if (const auto* product = product_in(problem)) return product->epilogue;
  if (const auto* separable = problem.as<SeparableProblem>()) return separable->second_epilogue();
  if (const auto* bottleneck = problem.as<BottleneckProblem>()) return bottleneck->first.epilogue;
  return conv_in(problem)->epilogue;
}

}  // namespace

Work::Work(const Problem& problem) : geometry(geometry_of(problem)) {
  epilogue = describe_fused(main_epilogue(problem), geometry.columns / geometry.parts, geometry.lanes(), 0,
                            problem.fast_math);
  const auto by_channel = [&](const Region& region, int64_t channels, int64_t lanes) {
    // It would turn the zeros that fill a partial vector into anything, NaN included.
    if (channels % lanes != 0) throw Unsuited{"needs whole vectors of channels"};
    Fused fused =
        describe_fused(region, channels, lanes, static_cast<int>(epilogue.loads.size()), problem.fast_math);
    if (fused.loaded_bytes() > 0 || fused.store.dtype != geometry.dtype)
      throw Unsuited{"takes only work on each channel beside its epilogue"};
    return fused;
  };
  if (const auto* prepared = problem.as<PreparedConvProblem>()) {
    if (geometry.lanes() != geometry.alignment()) throw Unsuited{"takes no prologue in 8 bits"};
    prologue = by_channel(prepared->prologue, geometry.channels, geometry.lanes());
  } else if (const auto* separable = problem.as<SeparableProblem>()) {
    prologue = by_channel(separable->first.epilogue, geometry.channels, 4 / byte_size(geometry.dtype));
    weights_slot = separable->slot_of(1), other_slot = 1;
    other_weights = pack_filters(sizes_of(of_depthwise(separable->first), typical));
  } else if (const auto* bottleneck = problem.as<BottleneckProblem>()) {
    next = by_channel(bottleneck->second_epilogue(), geometry.next_columns, geometry.lanes());
    if (next->store.lanes != Access::Lanes::Aligned || epilogue.store.dtype != geometry.dtype)
      throw Unsuited{"needs aligned rows of one type"};
    next->store.slot = 1;
    Sizes second = sizes_of(geometry_of({bottleneck->second, problem.fast_math}), typical);
    second.weights.follows_product = true;
    other_slot = bottleneck->slot_of(1), other_weights = pack_weights(second, 1);
  }
}

}  // namespace ferrule::cuda::gemm
