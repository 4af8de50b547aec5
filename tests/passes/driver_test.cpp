#include <algorithm>
#include <cstdlib>

#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "passes/rewrite.hpp"
#include "support/errors.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { unsetenv(name_); }

 private:
  const char* name_;
};

Graph two_identities() {
  return parse_graph(R"(input %x: f32[]
                        %a = mul(%x, 1)  # "first"
                        output y = max(add(%a, 0), 0))");
}

int64_t count_elementwise(const Graph& graph) {
  return std::ranges::count_if(graph.sorted(), [](const Node* node) { return node->is<Elementwise>(); });
}

TEST(Driver, StopsWhenTheBudgetIsSpent) {
  for (const int budget : {0, 1, 2}) {
    const ScopedVariable setting("FERRULE_REWRITE_BUDGET", std::to_string(budget).c_str());
    Graph graph = two_identities();
    optimize(graph, {});
    EXPECT_EQ(count_elementwise(graph), 3 - budget);
  }
}

TEST(Driver, DecomposesWithNoBudget) {
  const ScopedVariable setting("FERRULE_REWRITE_BUDGET", "0");
  Graph graph = parse_graph("input %x: f32[1, 1, 2, 2]\noutput y = attention(%x, %x, %x)");
  optimize(graph, {});
  for (const Node* node : graph.sorted()) EXPECT_FALSE(node->op().is_composite());
}

TEST(Driver, SkipsDisabledPasses) {
  const ScopedVariable setting("FERRULE_DISABLE_PASSES", "raise,layout");
  Graph graph = two_identities();
  optimize(graph, {});
  EXPECT_EQ(graph.outputs()[0].value.node().attrs<Elementwise>().fn, Fn::Max);
}

TEST(Driver, RefusesWrongPassNames) {
  Graph graph = two_identities();
  EXPECT_TRUE(fails_with("the passes are quantize, simplify, raise", [&] { run_pass(graph, "rise"); }));
  for (const char* name : {"rise", "decompose"}) {
    const ScopedVariable setting("FERRULE_DISABLE_PASSES", name);
    EXPECT_TRUE(fails_with(name, [&] { optimize(graph, {}); }));
  }
}

TEST(Driver, TracesWhatItIsAskedTo) {
  const auto log_with = [](const char* variable) {
    const ScopedVariable setting(variable, "1");
    Graph graph = two_identities();
    testing::internal::CaptureStderr();
    optimize(graph, {});
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_TRUE(log_with("FERRULE_TRACE_MATCHES").starts_with("rewrite 1: drop_neutral_operand at \"first\""));
  EXPECT_TRUE(log_with("FERRULE_TIME_PASSES").starts_with("pass quantize: "));
  EXPECT_TRUE(log_with("FERRULE_TRACE_COMPILE").starts_with("after quantize:\ninput %x"));
}

TEST(Driver, ClearsAwayFailedAttempts) {
  Graph graph = parse_graph("input %x: f32[2]\noutput y = exp(%x)");
  const auto give_up = [](Builder& b, const Node& node) -> std::optional<Value> {
    b.apply(Fn::Neg, node.input(0));
    return std::nullopt;
  };
  Rewriter(graph, {}).run({{"give_up", Fn::Exp, Accuracy::Exact, give_up}});
  EXPECT_TRUE(graph.inputs()[0].value.has_one_user());
}

TEST(Driver, NamesARuleThatChangesTheType) {
  Graph graph = parse_graph("input %x: f32[2]\noutput y = exp(%x)");
  const auto widen = [](Builder& b, const Node& node) { return b.cast(node.input(0), DType::F64); };
  EXPECT_TRUE(fails_with<InternalError>("rule widen", [&] {
    Rewriter(graph, {}).run({{"widen", Fn::Exp, Accuracy::Exact, widen}});
  }));
}

TEST(Driver, KeepsTheUsersNames) {
  Graph graph = parse_graph(R"(input %x: f32[2, 2]
                               %a = matmul(%x, f32[2, 2]{random 1})  # "linear"
                               %b = max(mul(%a, 2), 0)  # "clip"
                               output y = %b)");
  optimize(graph, {});
  const Node& last = graph.outputs()[0].value.node();
  EXPECT_EQ(last.name(), "clip");
  EXPECT_EQ(last.input(0).node().name(), "linear");
}

TEST(Folding, LoadsNoLargeWeight) {
  int loads = 0;
  Graph graph;
  Builder b(graph);
  const Value x = graph.add_input("x", {DType::F32, {2, 80}});
  for (const int seed : {1, 2}) {
    const Blob weights(DType::F32, {80, 80}, [&loads, seed] {
      ++loads;
      return random_tensor(DType::F32, {80, 80}, seed);
    });
    graph.add_output(std::to_string(seed), b.mul(b.matmul(x, b.transpose(b.constant(weights), {1, 0})), 3.0));
  }
  optimize(graph, {.precision = DType::F16});
  EXPECT_EQ(loads, 0);
  evaluate(graph, random_inputs(graph));
  EXPECT_EQ(loads, 2);
}

TEST(Folding, GivesOneBlobForEqualFolds) {
  Graph graph = parse_graph(R"(%w = f32[80, 80]{random 1}
                               output a = mul(%w, 6)
                               output b = mul(%w, mul(f32[]{2}, f32[]{3})))");
  optimize(graph, {});
  EXPECT_TRUE(graph.outputs()[0].value.producer<Constant>());
  EXPECT_EQ(graph.outputs()[0].value, graph.outputs()[1].value);
}

TEST(Folding, LeavesAnIndexOutOfRangeToTheRun) {
  Graph graph = parse_graph("%y = gather[0](f32[2]{1, 2}, i64[]{2})  # \"lookup\"\noutput y = %y");
  optimize(graph, {});
  EXPECT_TRUE(fails_with<RunError>("node \"lookup\": index 2", [&] { evaluate(graph, {}); }));
}

TEST(Gather, StillRefusesAnInputLongerThanItsTable) {
  Graph graph = parse_graph(R"(input %x: f32[n]
                               %y = add(%x, gather[0](f32[4]{random 1}, iota[n]))  # "positions"
                               output y = %y)");
  optimize(graph, {});
  EXPECT_EQ(evaluate(graph, random_inputs(graph, {{"n", 4}})).front().size(), 4);
  EXPECT_TRUE(fails_with("\"positions\" indexes an axis of size 4", [&] {
    evaluate(graph, random_inputs(graph, {{"n", 5}}));
  }));
}

}  // namespace
}  // namespace ferrule
