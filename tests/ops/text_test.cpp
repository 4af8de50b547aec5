#include "ops/text.hpp"

#include <cstring>

#include "ops/builder.hpp"
#include "ops/evaluate.hpp"
#include "support/errors.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

std::string reprinted(std::string_view text) { return print_graph(parse_graph(text), Constants::Exact); }

TEST(Text, EveryOperatorRoundTrips) {
  const std::string text = R"(symbol seq in [0, 512]
symbol "batch size" in [2, inf]
input %x: f32["batch size", seq, 4]
input %"0": i64[min(seq, 7)]
input %q: f16[1, 2, floor_div(seq + 1, 2), max(seq, 3)]
guard seq - 3 >= 0 "long \"enough\""
%0 = constant[value=f32[2, 3, 4]{0.5}] -> f32[2, 3, 4]
%1 = conv[strides=[1], dilations=[1], pad_before=[1], pad_after=[1], groups=1](%x, %0) -> f32["batch size", seq, 2]  # "a\x0a# b"
%2 = conv_transpose[strides=[2], dilations=[1], pad_before=[0], pad_after=[-1], groups=1](%1, %0) -> f32["batch size", 2*seq + 2, 4]
%3 = window_reduce[kind=mean, size=[2], strides=[2], dilations=[1], pad_before=[0], pad_after=[0]](%2) -> f32["batch size", seq + 1, 4]
%4 = gather[axis=1](%3, %"0") -> f32["batch size", min(seq, 7), 4]
%5 = softmax[axis=2, logarithm=true](%4) -> f32["batch size", min(seq, 7), 4]
%6 = normalize[axes=[1, 2], epsilon=1e-12, centered=false](%5) -> f32["batch size", min(seq, 7), 4]
%7 = arg_reduce[kind=min, axis=2, last=true](%6) -> i64["batch size", min(seq, 7), 1]
%8 = reduce[kind=prod, axes=[0, 1]](%7) -> i64[1, 1, 1]
%9 = reshape[shape=[]](%8) -> i64[]
%10 = iota[size=seq] -> i64[seq]
%11 = pad[before=[1], after=[seq]](%10, %9) -> i64[2*seq + 1]
%12 = slice[starts=[2*seq], sizes=[seq], steps=[-2]](%11) -> i64[seq]
%13 = concat[axis=0](%12, %10) -> i64[2*seq]
%14 = scan[axis=0, kind=sum](%13) -> i64[2*seq]
%15 = dim_value[value=-seq*seq] -> i64[]
%16 = reshape[shape=[1, 1]](%15) -> i64[1, 1]
%17 = broadcast[shape=[3, 1]](%16) -> i64[3, 1]
%18 = transpose[perm=[1, 0]](%17) -> i64[1, 3]
%19 = matmul(%17, %18) -> i64[3, 3]
%20 = less_equal(%19, %19) -> bool[3, 3]
%21 = cast[to=bf16](%20) -> bf16[3, 3]
%22 = attention[scale=0.125, causal=true, zero_masked_rows=false](%q, %q, %q) -> f16[1, floor_div(seq + 1, 2), 2, max(seq, 3)]
%23 = random[size=seq, seed=7] -> f64[seq]
%24 = top_k[k=seq, largest=false](%23) -> i64[seq]
%25 = scatter[kind=max, axis=0](%23, %24, %23) -> f64[seq]
%26 = reshape[shape=[seq, 1, 1]](%25) -> f64[seq, 1, 1]
%27 = broadcast[shape=[seq, 1, 3]](%26) -> f64[seq, 1, 3]
%28 = roi_pool[kind=max_pixel](%q, %24, %27, %27) -> f16[seq, 1, 1, max(seq, 3)]
%29 = broadcast[shape=[seq, 1, 2]](%26) -> f64[seq, 1, 2]
%30 = fft(%29) -> f64[seq, 1, 2]
%31 = quantize[to=i8, precision=f32, saturate=true](%27, %27) -> i8[seq, 1, 3]
%32 = bitcast[to=u8](%31) -> u8[seq, 1, 3]
%33 = unpack[to=f6e2m3](%32) -> f6e2m3[seq, 1, 4]
%34 = dequantize[to=f16, coarse=false](%33, %33) -> f16[seq, 1, 4]
%35 = constant[value=bool[2]{1}] -> bool[2]
%36 = non_zero(%35) -> i64[2]
%37 = constant[value=f32[1, 2, 4]{0}] -> f32[1, 2, 4]
%38 = constant[value=bool[1, 2]{1}] -> bool[1, 2]
%39 = constant[value=f32[]{0.5}] -> f32[]
%40 = suppress(%37, %38, %39, %9) -> bool[1, 2]
%41 = constant[value=f32[4, 4]{0}] -> f32[4, 4]
%42 = constant[value=f32[2, 4]{0}] -> f32[2, 4]
%43 = constant[value=f32[4]{0}] -> f32[4]
%44 = recurrence[cell=rnn](%37, %41, %42, %43) -> f32[1, 2, 4]
%45 = constant[value=u32[3, 1, 4]{0}] -> u32[3, 1, 4]
%46 = packed_matmul[bits=4, group=16, scale=f16, zero=u8, symmetric=true, coarse=true](%42, %45) -> f32[2, 3]
%47 = constant[value=f32[1, 3, 4]{0}] -> f32[1, 3, 4]
%48 = constant[value=f32[1, 1, 5, 4]{0}] -> f32[1, 1, 5, 4]
%49 = constant[value=i64[1]{2}] -> i64[1]
%50, %51, %52 = cached_attention[scale=0.5, rotary=true, zero_masked_rows=false](%47, %48, %48, %49, %37) -> f32[1, 1, 4], f32[1, 1, 5, 4], f32[1, 1, 5, 4]
output cache = %52
output packed = %46
output positions = %36
output kept = %40
output states = %44
output real = %34
output pooled = %28
output spectrum = %30
output a = %14
output "b.1" = %21
output c = %22
output d = %x
)";
  const Graph graph = parse_graph(text);
  EXPECT_EQ(reprinted(print_graph(graph)), print_graph(graph));
  // The ranges are printed in the order of first use.
  EXPECT_TRUE(print_graph(graph).ends_with(text.substr(text.find("input")))) << print_graph(graph);
  EXPECT_EQ(graph.inputs()[0].value.dim(1).bounds(), (Interval{0, 512}));
  EXPECT_EQ(graph.inputs()[0].value.dim(0).bounds(), Interval{.min = 2});
  for (const OpKind* kind : all_ops()) {
    // The control operators have a test of their own.
    if (kind == &Elementwise::kind || kind->defines != nullptr) continue;
    EXPECT_NE(text.find(format("= {}", kind->name)), std::string::npos) << kind->name;
  }
}

TEST(Text, ShorthandMeansTheLongForm) {
  EXPECT_EQ(reprinted(R"(
    # "A comment that names nothing"
    input %x: f32[1, 5, 2]
    %y = conv(%x, f32[1, 3, 2]{1})  # "conv"
    output sum = reduce[sum,
                        axes=[1]](mul(2, %y))
  )"),
            R"(input %x: f32[1, 5, 2]
%0 = constant[value=f32[1, 3, 2]{1}] -> f32[1, 3, 2]  # "conv"
%1 = conv[strides=[1], dilations=[1], pad_before=[0], pad_after=[0], groups=1](%x, %0) -> f32[1, 3, 1]  # "conv"
%2 = constant[value=f32[]{2}] -> f32[]
%3 = reshape[shape=[1, 1, 1]](%2) -> f32[1, 1, 1]
%4 = broadcast[shape=[1, 3, 1]](%3) -> f32[1, 3, 1]
%5 = mul(%4, %1) -> f32[1, 3, 1]
%6 = reduce[kind=sum, axes=[1]](%5) -> f32[1, 1, 1]
output sum = %6
)");
}

TEST(Text, ConstantsKeepTheirBits) {
  for (DType dtype : all_dtypes()) {
    Tensor value = random_tensor(DType::U8, {byte_size(dtype, 500)}, 3, 0,
                                 dtype == DType::Bool ? 1 : (1 << std::min(bit_width(dtype), 8)) - 1);
    value = Tensor(dtype, {500}, value.storage());
    Graph graph;
    Builder b(graph);
    Value constant = b.constant(value);
    // A NaN's payload is not kept.
    if (is_float(dtype))
      constant = b.where(b.apply(Fn::IsNan, b.cast(constant, DType::F64)), b.scalar(dtype, 1), constant);
    graph.add_output("y", constant);
    const Tensor before = evaluate(graph, {})[0];
    const Tensor after = evaluate(parse_graph(print_graph(graph, Constants::Exact)), {})[0];
    EXPECT_EQ(std::memcmp(before.data(), after.data(), before.bytes()), 0) << name_of(dtype);
  }
}

TEST(Text, SpecialValuesRoundTrip) {
  for (std::string_view constant : {"f32[6]{nan, inf, -inf, -0, 0.1, 1.4013e-45}", "f16[2]{65504, -0.5}",
                                    "i64[2]{-9223372036854775808, 9223372036854775807}",
                                    "u64[]{18446744073709551615}", "f64[0, 3]{}", "bool[2]{0, 1}"}) {
    EXPECT_NE(reprinted(format("output y = {}", constant)).find(constant), std::string::npos) << constant;
  }
}

TEST(Text, LargeConstantsAreElidedButStillTellApart) {
  const auto printed = [](int seed) {
    return print_graph(parse_graph(format("output y = f32[17]{{random {}}}", seed)));
  };
  EXPECT_NE(printed(1).find("f32[17]{digest "), std::string::npos);
  EXPECT_EQ(printed(1), printed(1));
  EXPECT_NE(printed(1), printed(2));
  EXPECT_TRUE(fails_with("values were left out", [&] { parse_graph(printed(1)); }));
}

TEST(Text, PrintingDoesNotLoadWeights) {
  const Blob weights(DType::F32, {1000, 1000}, []() -> Tensor { fail("loaded"); });
  EXPECT_EQ(to_string(Constant{weights}), "constant[value=f32[1000, 1000]{...}]");
}

TEST(Text, NamesStayText) {
  const std::string name = std::string("\"\\\n) # output z = %0 é\r") + '\0';
  Graph graph;
  Builder b(graph, name);
  graph.add_output(name, b.apply(Fn::Neg, graph.add_input(name, {DType::F32, {Dim::symbol(name)}})));
  const Graph parsed = parse_graph(print_graph(graph));
  ASSERT_EQ(parsed.outputs().size(), 1);
  EXPECT_EQ(parsed.inputs()[0].name, name);
  EXPECT_EQ(parsed.inputs()[0].value.dim(0).symbol_name(), name);
  EXPECT_EQ(parsed.outputs()[0].name, name);
  EXPECT_EQ(parsed.outputs()[0].value.node().name(), name);
}

TEST(Text, ErrorsNameTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"%y = relu(%z)", "%z is not defined"},
      {"%x = relu(%x)", "%x is defined twice"},
      {"%y = sofmax(%x)", "there is no operator \"sofmax\"; did you mean"},
      {"%y = softmax[axes=1](%x)", "softmax has no attribute \"axes\"; it has axis, logarithm"},
      {"%y = softmax[axis=0, axis=0](%x)", "axis is given twice"},
      {"%y = softmax[axis=0 1](%x)", "expected the end of axis but found \"1\""},
      {"%y = reduce[kind=median](%x)", "expected one of sum, mean, max, min, prod but found \"median\""},
      {"%y = relu(%x) -> f16[n]", "the result is f32[n], not f16[n]"},
      {"%y, %z = relu(%x)", "2 results are named but there are 1"},
      {"%y = relu(%x", "expected \")\" but found the end"},
      {"%y = relu(%x) %x", "expected the end of the statement but found \"%\""},
      {"%y = relu(1)", "1 has no type here"},
      {"%y = f32[3]{1, 2}", "a constant of shape [3] has 3 elements, not 2"},
      {"%y = u8[]{256}", "256 is not a valid u8"},
      {"%y = i32[]{1.5}", "1.5 is not a valid i32"},
      {"input %y: float[2]", "expected an element type but found \"float\""},
      {"input %y: f32[-2]", "f32[-2] has a negative size"},
      {"input %\"y: f32[2]", "a quoted text is not closed"},
      {"symbol n in [1, 4]", "the range of \"n\" must be given once, before its first use"},
      {"input %y: f32[" + std::string(100000, '('), "brackets nest more than 200 deep"},
      {"input %y: f32[" + join(Ints(33, 1)) + "]", "a list has more than 32 entries"},
      {"%y = f32[100000, 100000]{0}", "repeated and random constants have more than 4194304 elements"},
      {"%y = f32[100000, 100000]{random 1}", "repeated and random constants have more than"},
      {"input %y: f32[" + join(std::vector<std::string>(30, "(a + b + c + d + e)"), "*") + "]",
       "a formula of the open"},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(
        fails_with("line 3: " + entry.second, [&] { parse_graph("input %x: f32[n]\n\n" + entry.first); }));
  }
}

TEST(Text, AnyPrefixParsesOrIsAnInputError) {
  const std::string text = R"(symbol n in [1, 9]
input %"x\x41": f32[2*n - 1, min(n, 2)]
guard n >= 2 "why"
output y = add(pad[before=[1, 0]](%"xA", -1e-3), f32[1]{random 3 in [0, 2]})  # "name")";
  int accepted = 0;
  for (size_t length = 0; length <= text.size(); ++length) {
    try {
      accepted += static_cast<int>(parse_graph(text.substr(0, length)).outputs().size());
    } catch (const InputError& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("line "));
    }
  }
  EXPECT_EQ(accepted, std::string_view("  # \"name\"").size() + 1);
}

}  // namespace
}  // namespace ferrule
