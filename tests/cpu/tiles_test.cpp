// The tile interpreter, at sizes that span several tiles and threads.
#include <cmath>

#include "harness.hpp"
#include "ops/scalar.hpp"
#include "support/errors.hpp"

namespace ferrule {
namespace {

void expect_matches(std::string_view inputs, std::string_view result) {
  expect_matches_reference(format("{}\noutput y = {}", inputs, result));
}

/// Each awkward value of `dtype` once for every other: along the rows, or down the columns.
Tensor awkward_pairs(DType dtype, bool transposed) {
  const Ints integers = {0,  1,  -1,  2,    -3,    7,         8,         31,
                         63, 64, 127, -128, 32767, INT32_MIN, INT64_MAX, INT64_MIN};
  const std::vector<double> reals = {0, -0.0, 1,    -1, 0.5, -1.5,     2.5,       0.25,
                                     3, -7,   9.75, 20, -20, INFINITY, -INFINITY, NAN};
  const auto grid = [&](auto values) {
    decltype(values) all;
    for (size_t i = 0; i < 256; ++i) all.push_back(values[transposed ? i / 16 : i % 16]);
    return all;
  };
  return is_float(dtype) ? Tensor::from_reals(dtype, {256}, grid(reals))
                         : Tensor::from_integers(DType::I64, {256}, grid(integers)).cast(dtype);
}

TEST(Tiles, EveryFunctionOfEveryType) {
  for (const DType dtype : all_dtypes()) {
    std::string text = format("input %a: {0}[256]\ninput %b: {0}[256]\n", name_of(dtype));
    for (size_t i = 0; i < fn_names().size(); ++i) {
      const auto fn = static_cast<Fn>(i);
      constexpr std::string_view operands[] = {"%a", "%a, %b", "cast[bool](%b), %b, %a"};
      if (accepts(fn, dtype)) text += format("output {0} = {0}({1})\n", name_of(fn), operands[arity(fn) - 1]);
    }
    for (const DType to : all_dtypes()) text += format("output to_{0} = cast[{0}](%a)\n", name_of(to));
    expect_matches_reference(text, {.inputs = {awkward_pairs(dtype, false), awkward_pairs(dtype, true)}});
  }
}

TEST(Tiles, NarrowTypesRoundAndWrapInsideAChain) {
  expect_matches("input %x: i8[300]", "div(mul(mul(%x, %x), 7), 3)");
  expect_matches("input %x: u16[300]", "less(sub(%x, 5), 100)");
  expect_matches("input %x: f32[300]", "cast[i32](mul(cast[f32](cast[bf16](%x)), 65536))");
  expect_matches("input %x: i32[40, 300]", "div(reduce[sum, [1]](cast[u8](%x)), 3)");
}

TEST(Tiles, Broadcasts) {
  expect_matches("input %x: f32[7, 5003]\ninput %a: f32[5003]\ninput %b: f32[7, 1]",
                 "tanh(add(mul(%x, %a), %b))");
  expect_matches("input %x: f32[9001, 3]\ninput %a: f32[3]", "sub(%x, %a)");
  expect_matches("input %x: f16[1, 1]", "broadcast[[37, 1100]](exp(%x))");
  expect_matches("input %c: bool[33, 1]\ninput %x: f64[33, 70]", "where(%c, %x, 2)");
  expect_matches("input %x: f32[]", "exp(%x)");
}

TEST(Tiles, Movement) {
  for (const std::string_view dtype : {"f32", "u8", "f16", "i64"}) {
    const std::string x = format("input %x: {}[6, 70, 300]", dtype);
    expect_matches(x, "transpose[[2, 0, 1]](%x)");
    expect_matches(x, "slice[starts=[1, 69, 2], sizes=[4, 30, 99], steps=[1, -2, 3]](%x)");
    expect_matches(x, "concat[2](%x, abs(%x), slice[starts=[0, 0, 5], sizes=[6, 70, 9]](%x))");
    expect_matches(x, format("pad[[1, 0, 3], [0, 2, 40]](%x, {}[]{{7}})", dtype));
    // Sizes that share no factor leave divisions in the offsets, and in the guards.
    expect_matches(x, "transpose[[1, 0]](reshape[[1125, 112]](transpose[[1, 0, 2]](%x)))");
    expect_matches(
        x, format("transpose[[1, 0]](reshape[[49, 2580]](pad[[0, 0, 1], [0, 0, 0]](%x, {}[]{{7}})))", dtype));
  }
}

TEST(Tiles, PartsOfAConcat) {
  const std::string parts =
      "input %a: f32[300, 32]\ninput %b: f16[300, 7]\ninput %c: f32[300, 1]\ninput %s: f32[72]";
  const std::string_view joined = "concat[1](%a, cast[f32](%b), %c, neg(%a))";
  expect_matches(parts, format("relu(mul({}, %s))", joined));
  // Along a row the parts cannot be pieces of their own, so they are masked.
  expect_matches(parts, format("reduce[max, [1]](mul({}, %s))", joined));
  expect_matches(parts, format("reduce[sum, [0]]({})", joined));
}

TEST(Tiles, MoreBordersThanPieces) {
  expect_matches("input %x: f32[1, 30, 40, 3]",
                 "window_reduce[max, [15, 15], pad_before=[7, 7], pad_after=[7, 7]](%x)");
}

TEST(Tiles, ReductionsAlongAndAcrossTheTile) {
  for (const std::string_view kind : {"sum", "mean", "max", "min"}) {
    for (const std::string_view dtype : {"f32", "bf16", "f64", "i32", "u64"}) {
      for (const std::string_view axes : {"[2]", "[1]", "[0, 2]", "[0, 1, 2]"}) {
        expect_matches(format("input %x: {}[5, 131, 70]", dtype),
                       format("reduce[{}, {}](add(%x, 1))", kind, axes));
      }
    }
  }
  expect_matches("input %x: f32[6, 20]", "reduce[prod, [1]](%x)");
  expect_matches("input %x: i16[9, 200]", "reduce[prod, [0]](%x)");
  expect_matches("input %x: f32[9, 200]", "reduce[max, [0]](less(%x, -0.9))");
  expect_matches("input %x: f32[90, 1]", "reduce[sum, [1]](broadcast[[90, 77]](%x))");
}

TEST(Tiles, ReductionsOfNothingGiveTheIdentity) {
  for (const std::string_view kind : {"sum", "max", "min", "prod"}) {
    for (const std::string_view dtype : {"f32", "i8"}) {
      expect_matches_reference(
          format("symbol n in [0, 9]\ninput %x: {}[3, n]\noutput y = reduce[{}, [1]](%x)", dtype, kind),
          {.sizes = {{"n", 0}}});
    }
  }
}

TEST(Tiles, RowsWithSeveralPasses) {
  for (const std::string_view shape : {"[70, 768]", "[3, 50001]", "[5000, 3]", "[1, 1]"}) {
    const std::string x = format("input %x: f32{0}\ninput %r: f32{0}", shape);
    expect_matches(x, "softmax[1](mul(%x, 9))");
    expect_matches(x, "softmax[0, logarithm=true](%x)");
    expect_matches(x + "\n%s = add(%x, %r)\noutput s = %s", "mul(normalize[[1], 0.01](%s), %r)");
  }
  expect_matches("input %x: f16[2, 300, 8, 4]", "normalize[[1, 3]](%x)");
}

TEST(Tiles, LongSumsKeepTheirPrecision) {
  for (const Shape& shape : {Shape{1 << 22, 1}, Shape{1 << 17, 32}}) {
    const Tensor tenths = Tensor::from_reals(DType::F32, shape, std::vector(element_count(shape), 0.1));
    expect_matches_reference(format("input %x: f32{}\noutput y = reduce[sum, [0]](%x)", to_string(shape)),
                             {.inputs = {tenths}, .tolerance = 3e-6});
  }
}

TEST(Tiles, ManyRowsAreGatheredWithAScoutAhead) {
  expect_matches_reference(R"(input %table: f32[50, 70]
                              input %other: f32[301, 70]
                              %rows = gather(%table, i64[301]{random 1 in [-50, 49]})
                              output y = concat[1](mul(%rows, %other), gather(%other, i64[301]{random 2 in [0, 300]})))");
}

TEST(Tiles, EverySecondElement) {
  for (const int count : {4, 5, 1027})
    expect_matches_reference(
        format("input %x: f32[{}]\noutput y = slice[[0], [{}], [2]](%x)", 2 * count - 1, count));
}

TEST(Tiles, Windows) {
  for (const std::string_view shape : {"[2, 23, 19, 70]", "[1, 9, 700, 1]"}) {
    for (const std::string_view kind : {"max", "sum"}) {
      expect_matches(format("input %x: f32{}", shape),
                     format("window_reduce[{}, [3, 3], strides=[2, 1], dilations=[1, 2], pad_before=[1, 2], "
                            "pad_after=[1, 2]](%x)",
                            kind));
    }
  }
}

TEST(Tiles, Lookups) {
  expect_matches("input %t: f32[50, 768]\ninput %i: i64[40]", "normalize[[1]](gather[0](%t, %i))");
  expect_matches("input %t: f16[3, 50]\ninput %i: i32[5000]", "gather[1](%t, %i)");
  expect_matches("input %t: i64[9, 50]\ninput %i: i64[700]\ninput %j: i64[700]", "gather[0](%t, %i, %j)");
  expect_matches("input %t: f32[50]\ninput %i: i64[30, 70]", "reduce[sum, [1]](gather[0](%t, %i))");
}

TEST(Tiles, AnIndexOutOfRangeIsReported) {
  for (const int64_t extent : {1, 5}) {
    const std::string text =
        format("input %t: f32[{}]\ninput %i: i64[3]\noutput y = gather[0](%t, %i)", extent);
    const Tensor table = random_tensor(DType::F32, {extent}, 1);
    for (const int64_t index : {extent, -extent - 1, INT64_MIN}) {
      const Tensor indices = Tensor::from_integers(DType::I64, {3}, {-1, index, 0});
      EXPECT_TRUE(fails_with<RunError>(std::to_string(index), [&] { run_on_cpu(text, {table, indices}); }));
    }
  }
}

TEST(Tiles, ContractionsOfOtherTypes) {
  expect_matches("input %a: i32[9, 40]\ninput %b: i32[40, 70]", "relu(matmul(%a, %b))");
  expect_matches_reference(R"(input %x: f64[1, 9, 8, 6]
                              input %w: f64[4, 3, 3, 3]
                              output y = conv[strides=[1, 2], pad_before=[1, 1], groups=2](%x, %w))",
                           {.solver = "ConvDirectNaive"});
}

}  // namespace
}  // namespace ferrule
