#include "random_graph.hpp"

#include <gtest/gtest.h>

#include "harness.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "support/dice.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

/// A slice or a gather may need the axis to have elements.
bool is_defined(const Graph& graph, const Bindings& sizes) try {
  evaluate(graph, random_inputs(graph, sizes));
  return true;
} catch (const InputError&) {
  return false;
} catch (const RunError&) {
  return false;
}

void check_random_graph(TargetKind target, int seed) {
  const Graph graph = random_graph(seed);
  SCOPED_TRACE(format("seed {}\n{}", seed, print_graph(graph)));
  Context context(compile(graph.clone(), {.target = target, .fast_math = false}));
  Dice dice(seed);
  for (int64_t largest : {largest_random_size, int64_t{2}, int64_t{0}, largest_random_size}) {
    const Bindings sizes{{"n", dice.roll(1, std::max<int64_t>(largest, 2))},
                         {"m", largest == 0 ? 0 : dice.roll(1, largest)}};
    if (largest == 0 && !is_defined(graph, sizes)) continue;
    SCOPED_TRACE(testing::PrintToString(sizes));
    Tensors inputs = random_inputs(graph, sizes, dice.roll(0, 999));
    for (Tensor& input : inputs) {
      if (!is_float(input.dtype())) continue;
      input = random_tensor(DType::I8, input.shape(), dice.roll(0, 999)).cast(input.dtype());
    }
    expect_reference_results(context, graph, inputs, std::nullopt);
    if (testing::Test::HasFailure()) return;
  }
}

void check_random_graphs(TargetKind target, int usual_count) {
  if (const auto reason = why_unavailable(target)) GTEST_SKIP() << *reason;
  for (int seed = 0; seed < seed_count(usual_count) && !testing::Test::HasFailure(); ++seed) {
    EXPECT_NO_THROW(check_random_graph(target, seed)) << "seed " << seed << "\n"
                                                      << print_graph(random_graph(seed));
  }
}

TEST(RandomGraphs, Cpu) { check_random_graphs(TargetKind::Cpu, 400); }
TEST(RandomGraphs, Emulated) { check_random_graphs(TargetKind::Emulated, 12); }
TEST(RandomGraphs, Gpu) { check_random_graphs(TargetKind::Gpu, 100); }

TEST(RandomGraphs, RoundTripAsText) {
  for (int seed = 0; seed < seed_count(400); ++seed) {
    const std::string text = print_graph(random_graph(seed), Constants::Exact);
    ASSERT_EQ(print_graph(parse_graph(text), Constants::Exact), text) << seed;
  }
}

}  // namespace
}  // namespace ferrule
