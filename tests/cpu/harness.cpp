#include "harness.hpp"

#include <cstring>

#include "fuse/fuse.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "passes/pipeline.hpp"
#include "runtime/model_cache.hpp"

#include "target/cpu/solvers.hpp"

namespace ferrule {
namespace {

class WithoutSolver {
 public:
  explicit WithoutSolver(std::string_view name) { setenv(variable, std::string(name).c_str(), 1); }
  ~WithoutSolver() { unsetenv(variable); }

 private:
  static constexpr const char* variable = "FERRULE_DISABLE_SOLVERS";
};

std::shared_ptr<const Program> compile_for(const std::string& text, const cpu::Host& host, bool fast_math) {
  const std::shared_ptr<Target> target = cpu::make_target(host);
  Graph graph = parse_graph(text);
  optimize(graph, {.fast_math = fast_math,
                   .types_pooled_by_convolution = target->types_pooled_by_convolution(),
                   .claims = [&](const Node& node) { return has_solver(node, *target, fast_math); }});
  return std::make_shared<const Program>(fuse(graph, *target, fast_math), target,
                                         std::make_shared<ModelCache>(), host.threads, false, SetupTimes());
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.size() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

}  // namespace

void expect_matches_reference(const std::string& text, const Conditions& conditions) {
  SCOPED_TRACE(text);
  const WithoutSolver without(conditions.without);
  const Graph graph = parse_graph(text);
  const Tensors inputs =
      conditions.inputs.empty() ? random_inputs(graph, conditions.sizes) : conditions.inputs;
  const Tensors expected = evaluate(graph, inputs);
  for (const cpu::Simd& simd : conditions.instruction_sets) {
    Tensors serial;
    for (const int threads : {1, 3}) {
      SCOPED_TRACE(format("{} on {} threads", simd.name, threads));
      Context context(compile_for(text, {simd, threads}, conditions.fast_math));
      const Tensors actual = context.run(inputs);
      ASSERT_TRUE(is_close(actual, expected, conditions.tolerance));
      const auto uses = [&](std::string_view solver) {
        return std::ranges::count(context.steps(), solver, &BoundStep::solver) > 0;
      };
      ASSERT_TRUE(conditions.solver.empty() || uses(conditions.solver))
          << join(context.steps(), ", ", [](auto& step) { return step.solver; });
      ASSERT_LE(context.steps().size(), conditions.most_steps);
      if (threads == 1) serial = actual;
      ASSERT_TRUE(uses("onednn") || uses("ConvImplicitGemmOneDnn") ||
                  std::ranges::equal(actual, serial, same_bits));
    }
  }
}

std::unique_ptr<Context> run_on_cpu(const std::string& text, const Tensors& inputs, std::string_view without,
                                    const cpu::Simd& simd) {
  const WithoutSolver disabled(without);
  auto context = std::make_unique<Context>(compile_for(text, {simd, 2}, true));
  context->run(inputs);
  return context;
}

}  // namespace ferrule
