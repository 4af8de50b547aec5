#include "ops/control.hpp"

#include "ir/signature.hpp"
#include "ops/builder.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "support/errors.hpp"

namespace ferrule {
namespace {

constexpr std::string_view every_control_operator = R"(symbol k in [-inf, inf]
symbol p in [0, inf]
body body0
  input %v: i64[p]
  %0 = concat[axis=0](%v, %v) -> i64[2*p]
  output v = %0
end
body body1
  input %v: i64[1]
  %0 = loop[trips=max(k, 0), body=body0, carried=1, conditional=false, results=[i64[p]], defines=[p]](%v) -> i64[p]
  %1 = reduce[kind=sum, axes=[0]](%0) -> i64[1]
  output v = %1
end
body body2
  %0 = constant[value=i64[1]{-1}] -> i64[1]
  output v = %0
end
input %x: i64[1]
%0 = read_sizes[symbols=[k]](%x) -> i64[0]
%1 = if[condition=k, then=body1, else=body2, results=[i64[1]], defines=[]](%x) -> i64[1]
output y = %1
)";

Tensor integers(const Ints& values) {
  return Tensor::from_integers(DType::I64, {std::ssize(values)}, values);
}

TEST(Control, RoundTripsAsText) {
  EXPECT_EQ(print_graph(parse_graph(every_control_operator)), every_control_operator);
}

TEST(Control, Evaluates) {
  const Graph graph = parse_graph(every_control_operator);
  for (const auto& [x, y] : {std::pair(3, 24), {0, -1}, {-5, -5}})
    EXPECT_EQ(evaluate(graph, {integers({x})})[0].to_integers(), Ints{y});
}

TEST(Control, ADefinerPrecedesEveryMentionOfItsSymbol) {
  Graph graph;
  Builder b(graph);
  const Dim k = Dim::symbol("k", {.min = 0});
  const Value x = graph.add_input("x", {DType::I64, {1}});
  const Value placeholder = b.constant(integers({5}));
  const Value early = b.apply(Fn::Neg, placeholder);
  b.make(ReadSizes{{k}}, {x});
  graph.add_output("y", early);
  // The oldest computed node now needs the youngest, which mentions the symbol.
  graph.replace(placeholder, b.reshape(b.dim_value(k), {1}));
  graph.remove_dead();
  EXPECT_EQ(evaluate(graph, {integers({9})})[0].to_integers(), Ints{-9});
  EXPECT_EQ(evaluate(graph.clone(), {integers({2})})[0].to_integers(), Ints{-2});
}

TEST(Control, GuardsWaitForTheirSymbols) {
  const Graph graph = parse_graph(R"(input %x: i64[1]
                                     %read = read_sizes[[k]](%x)
                                     guard 4 >= k "at most four"
                                     output y = iota[k])");
  EXPECT_EQ(evaluate(graph, {integers({4})})[0].size(), 4);
  EXPECT_TRUE(fails_with("with k = 5: at most four", [&] { evaluate(graph, {integers({5})}); }));
}

TEST(Control, MalformedOperatorsAreRefused) {
  const std::string start = "body same\ninput %v: f32[2]\noutput v = %v\nend\ninput %x: f32[2]\noutput y = ";
  for (const auto& [call, message] : {
           std::pair("loop[3](%x)", "needs a body"),
           {"loop[3, other](%x)", "no unused body named \"other\""},
           {"loop[3, same, 2, results=[f32[2]]](%x)", "cannot carry 2"},
           {"loop[3, same, 0, results=[f32[4, 2]]](%x)", "is f32[3, 2] but must be f32[4, 2]"},
           {"loop[3, same, 1, true, [f32[2]]](%x)", "the condition is f32[2]"},
           {"read_sizes[[a, b]](%x)", "cannot be read from f32[2]"},
       }) {
    EXPECT_TRUE(fails_with(message, [&, call = call] { parse_graph(start + call); })) << call;
  }
  EXPECT_TRUE(fails_with("has no end", [] { parse_graph("body open\ninput %v: f32[2]"); }));
}

TEST(Signature, SolvesForSymbolsInFormulas) {
  const Signature signature = signature_of(parse_graph("input %x: f32[n*m + 1, 2*n]\noutput y = %x"));
  EXPECT_EQ(signature.bind({Tensor(DType::F32, {13, 6})}), (Bindings{{"m", 4}, {"n", 3}}));
  EXPECT_TRUE(fails_with("but was given f32[13, 7]", [&] { signature.bind({Tensor(DType::F32, {13, 7})}); }));
}

TEST(Signature, RefusesAnotherValueForAFixedInput) {
  Graph graph = parse_graph("input %axes: i64[2]\noutput y = %axes");
  graph.fix_input("axes", integers({0, 2}));
  const Signature signature = signature_of(graph.clone());
  EXPECT_NO_THROW(signature.bind({integers({0, 2})}));
  EXPECT_TRUE(fails_with("compiled for another value", [&] { signature.bind({integers({0, 1})}); }));
}

}  // namespace
}  // namespace ferrule
