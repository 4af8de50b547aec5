#include "harness.hpp"

#include "ops/evaluate.hpp"
#include "support/compare.hpp"

namespace ferrule {

std::optional<std::string> why_unavailable(TargetKind target) {
  if (target != TargetKind::Gpu && target != TargetKind::Emulated) return std::nullopt;
  try {
    open_target(target);
    return std::nullopt;
  } catch (const InputError& error) {
    return error.what();
  }
}

void expect_reference_results(Context& context, const Graph& graph, const Tensors& inputs,
                              std::optional<double> least_tolerance) {
  const Tensors actual = context.run(inputs), expected = evaluate(graph, inputs);
  ASSERT_EQ(actual.size(), expected.size());
  const double of_contractions = context.uses_tf32() ? tf32_tolerance() : 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double tolerance =
        least_tolerance ? std::max({*least_tolerance, of_contractions, tolerance_for(expected[i].dtype())})
                        : 0;
    EXPECT_TRUE(is_close(actual[i], expected[i], tolerance)) << "output " << graph.outputs()[i].name;
  }
}

}  // namespace ferrule
