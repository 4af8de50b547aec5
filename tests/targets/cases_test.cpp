#include "case_file.hpp"
#include "harness.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "support/compare.hpp"
#include "support/errors.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

struct CaseOnTarget : Case {
  TargetKind target = TargetKind::Ref;
  friend std::ostream& operator<<(std::ostream& out, const CaseOnTarget& test) { return out << test.name; }
};

auto cases_on(TargetKind target) {
  static const std::vector<Case> all = read_cases("tests/targets/cases");
  std::vector<CaseOnTarget> cases;
  for (const Case& test : all) {
    if (target != TargetKind::Emulated || test.is_emulated) cases.push_back({test, target});
  }
  return testing::ValuesIn(cases);
}

class Cases : public testing::TestWithParam<CaseOnTarget> {};

TEST_P(Cases, Match) {
  const CaseOnTarget& test = GetParam();
  if (const auto reason = why_unavailable(test.target)) GTEST_SKIP() << *reason;

  Tensors given;
  std::string text;
  for (const auto& [name, value] : test.given) {
    given.push_back(evaluate(parse_graph("output value = " + value), {})[0]);
    text += format("input %{}: {}\n", name, describe(given.back()));
  }
  const Graph graph = parse_graph(text + test.graph);
  ASSERT_FALSE(graph.outputs().empty());
  Context context(compile(graph.clone(),
                          {.target = test.target, .precision = test.precision, .fast_math = test.fast_math}));
  const double tolerance = tolerance_for(test.precision.value_or(test.dtype));

  for (const Bindings& sizes : test.sizes) {
    SCOPED_TRACE(testing::PrintToString(sizes));
    // The second run replays the first one's recording, on other values.
    for (uint64_t seed : {1, 2}) {
      Tensors inputs = random_inputs(graph, sizes, seed);
      for (Tensor& x : inputs) {
        if (test.has_short_inputs && x.dtype() == DType::F32) x = x.cast(DType::F16).cast(DType::F32);
      }
      std::ranges::copy(given, inputs.begin());
      if (test.failure) {
        EXPECT_TRUE(fails_with<RunError>(*test.failure, [&] { context.run(inputs); }));
      } else {
        expect_reference_results(context, graph, inputs,
                                 test.is_exact ? std::nullopt : std::optional(tolerance));
        EXPECT_TRUE(test.fast_math || !context.uses_tf32());
      }
      if (HasFailure()) return;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Ref, Cases, cases_on(TargetKind::Ref), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cpu, Cases, cases_on(TargetKind::Cpu), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Emulated, Cases, cases_on(TargetKind::Emulated), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Gpu, Cases, cases_on(TargetKind::Gpu), testing::PrintToStringParamName());

}  // namespace
}  // namespace ferrule
