// Kernels whose warps or blocks hand work to each other give the same bits every time. Those of contractions
// and of group norms are tested beside their other cases.
#include <gtest/gtest.h>

#include "on_target.hpp"
#include "ops/text.hpp"
#include "whole_graph.hpp"

namespace ferrule {
namespace {

class SameBits : public OnTarget {
 protected:
  static void check(const std::string& text) {
    SCOPED_TRACE(text);
    const Graph graph = parse_graph(text);
    Context context(compile(graph.clone(), {.target = GetParam()}));
    expect_right_and_steady(context, graph, repeats());
  }
};

TEST_P(SameBits, Attention) {
  for (const char* type : {"f16", "f32"}) {
    check(format(R"(
      input %q: {0}[2, 6, 261, 64]
      input %k: {0}[2, 6, 389, 64]
      input %v: {0}[2, 6, 389, 64]
      output y = attention[0.25](%q, %k, %v))",
                 type));
  }
}

TEST_P(SameBits, CachedAttention) {
  check(R"(
    input %heads: f16[1, 3, 64]
    input %keys: f16[1, 1, 1500, 64]
    input %values: f16[1, 1, 1500, 64]
    %y, %k, %v = cached_attention[0.25](%heads, %keys, %values, i64[1]{1400})
    output k = %k
    output v = %v
    output y = %y)");
}

TEST_P(SameBits, Recurrence) {
  check(R"(
    input %given: f32[35, 2, 800]
    output y = recurrence[lstm](%given, f32[800, 200]{random 1 in [-0.1, 0.1]}, f32[2, 400]{random 2}, f32[800]{random 3}))");
}

TEST_P(SameBits, RowsInAClusterOrInSharedMemory) {
  check("input %x: f32[2, 20001]\noutput y = softmax[1](%x)");
  check("input %x: bf16[265, 16392]\noutput y = softmax[1](%x)");
}

INSTANTIATE_TEST_SUITE_P(Emulated, SameBits, testing::Values(TargetKind::Emulated));
INSTANTIATE_TEST_SUITE_P(Gpu, SameBits, testing::Values(TargetKind::Gpu));

}  // namespace
}  // namespace ferrule
