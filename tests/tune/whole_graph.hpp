#pragma once

#include <gtest/gtest.h>

#include <cstring>

#include "ops/evaluate.hpp"
#include "runtime/context.hpp"
#include "support/compare.hpp"
#include "support/inputs.hpp"

namespace ferrule {

/// The graph's program gives the reference's results, and then the same bits `repeats` times.
inline void expect_right_and_steady(Context& context, const Graph& graph, int repeats,
                                    const Bindings& sizes = {}) {
  const Tensors inputs = random_inputs(graph, sizes, 1), actual = context.run(inputs),
                expected = evaluate(graph, inputs);
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(is_close(actual[i], expected[i],
                         context.uses_tf32() ? tf32_tolerance() : tolerance_for(actual[i].dtype())));
  }
  for (int run = 0; run < repeats; ++run)
    ASSERT_EQ(std::memcmp(context.run(inputs).back().data(), actual.back().data(), actual.back().bytes()), 0);
}

}  // namespace ferrule
