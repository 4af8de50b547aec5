// One program at many sizes: what a context keeps, and what it lets go.
#include <malloc.h>

#include "harness.hpp"
#include "ops/text.hpp"
#include "runtime/segment_runner.hpp"
#include "support/compare.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

constexpr std::string_view encoder_layer = R"(
  input %x: f32[batch, length, 16]
  %rows = reshape[[batch*length, 16]](%x)
  %heads = reshape[[batch, length, 1, 16]](matmul(%rows, f32[16, 16]{random 1}))
  %q = transpose[[0, 2, 1, 3]](%heads)
  %mixed = normalize[[1]](add(reshape[[batch*length, 16]](attention[0.01](%q, %q, %q)), %rows))
  output y = gelu(matmul(%mixed, f32[16, 16]{random 2})))";

int64_t heap_bytes() {
  const auto heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

class Shapes : public testing::TestWithParam<TargetKind> {
 protected:
  void SetUp() override {
    if (const auto reason = why_unavailable(GetParam())) GTEST_SKIP() << *reason;
    program_ = compile(graph_.clone(), {.target = GetParam(), .fast_math = false});
  }

  Tensors inputs(int64_t batch, int64_t length) const {
    return random_inputs(graph_, {{"batch", batch}, {"length", length}});
  }

  Graph graph_ = parse_graph(encoder_layer);
  std::shared_ptr<const Program> program_;
};

TEST_P(Shapes, RecentSizesAreNotBoundAgain) {
  Context context(program_);
  const auto launch_at = [&](int64_t length) {
    expect_reference_results(context, graph_, inputs(1, length), tolerance_for(DType::F32));
    return context.steps()[0].launch;
  };
  const auto kept = static_cast<int64_t>(GetParam() == TargetKind::Cpu ? SegmentRunner::most_light_bindings
                                                                       : SegmentRunner::most_bindings);
  const auto first = launch_at(1), second = launch_at(2);
  // The scratch moves meanwhile, which the first one's recording must not survive.
  for (int64_t length = 3; length <= kept; ++length) launch_at(length);
  EXPECT_EQ(launch_at(1), first);
  launch_at(kept + 1);
  EXPECT_EQ(launch_at(1), first);
  EXPECT_NE(launch_at(2), second);
}

TEST_P(Shapes, MemoryStaysBoundedOverAThousandShapes) {
  constexpr int64_t batches = 25, lengths = 40;
  Context largest(program_), context(program_);
  largest.set_inputs(inputs(batches, lengths));
  const int64_t weights = largest.weight_bytes();
  int64_t early_heap = 0;
  // A card's libraries load kernels and fill their own bounded caches during the first sweep.
  for (int sweep = 0; sweep < (GetParam() == TargetKind::Gpu ? 2 : 1); ++sweep) {
    for (int64_t batch = batches; batch > 0; --batch) {
      for (int64_t length = 1; length <= lengths; ++length) context.set_inputs(inputs(batch, length));
      if (batch == batches - 3) early_heap = heap_bytes();
    }
  }
  EXPECT_LE(heap_bytes() - early_heap, 64 << 10);
  EXPECT_EQ(context.weight_bytes(), weights);
  EXPECT_LE(context.scratch_bytes(), largest.scratch_bytes() * 3 / 2);
}

INSTANTIATE_TEST_SUITE_P(Cpu, Shapes, testing::Values(TargetKind::Cpu));
INSTANTIATE_TEST_SUITE_P(Emulated, Shapes, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, Shapes, testing::Values(TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
