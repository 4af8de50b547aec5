#include <cmath>

#include "harness.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "support/coded_weights.hpp"

namespace ferrule {
namespace {

std::string product(int64_t rows, const CodedMatrix& weights, std::string_view result = "%y") {
  return format("input %x: {0}[{1}, {2}]\ninput %r: {0}[{1}, {3}]\n%y = matmul(%x, {4})\noutput y = {5}",
                weights.dtype, rows, weights.depth, weights.columns, weights.text(), result);
}

const Conditions in_one_step = {.solver = "packed", .most_steps = 1};

TEST(PackedWeights, EachFormatWithFewRowsAndMany) {
  const std::vector<CodedMatrix> formats = {
      {},
      {.depth = 75, .columns = 131, .group = 16, .codes = "i4", .scales = "f16", .zeros = ""},
      {.depth = 600, .columns = 17, .group = 128, .scales = "bf16", .zeros = "bf16"},
      {.depth = 530, .columns = 70, .group = 64, .codes = "u8", .zeros = "u8"},
      {.depth = 33, .columns = 130, .group = 16, .codes = "u8", .zeros = "f16"},
      {.dtype = "f16", .codes = "i8", .scales = "f16", .zeros = ""},
      {.dtype = "bf16", .zeros = "f32"},
  };
  for (const CodedMatrix& weights : formats) {
    for (const int64_t rows : {1, 7, 20}) expect_matches_reference(product(rows, weights), in_one_step);
  }
}

TEST(PackedWeights, SeveralBlocksOfRowsWithAnEpilogue) {
  for (const int64_t rows : {2, 301})
    expect_matches_reference(product(rows, {.depth = 300}, "add(gelu(add(%y, f32[100]{random 7})), %r)"),
                             in_one_step);
}

TEST(PackedWeights, StridedRows) {
  for (const int64_t rows : {3, 12}) {
    expect_matches_reference(format("input %x: f32[96, {}]\noutput y = matmul(transpose[[1, 0]](%x), {})",
                                    rows, CodedMatrix().text()),
                             in_one_step);
  }
}

/// Whole numbers with 127 in every stretch lose nothing in 8 bits, and nearly fill the sums of 16.
TEST(PackedWeights, CoarseRowsAreMultipliedExactly) {
  for (const int64_t group : {16, 32, 128}) {
    for (const int64_t rows : {1, 6, 151}) {
      const std::string text = product(rows, {.depth = 200, .group = group, .coarse = true});
      Tensors inputs = random_inputs(parse_graph(text));
      for (int64_t i = 0; i < inputs[0].size(); ++i) {
        float& x = inputs[0].data<float>()[i];
        x = (i % 8 == 0 || i / 200 == 3 ? 127 : std::round(127 * x)) / 64;
      }
      expect_matches_reference(text, {.solver = "packed", .fast_math = true, .inputs = inputs});
    }
  }
}

TEST(PackedWeights, RowsAreRoundedOnlyWhereBothTheModelAndFastMathAllow) {
  const std::string coarse = product(3, {.coarse = true});
  expect_matches_reference(coarse, in_one_step);
  expect_matches_reference(product(3, {}), {.solver = "packed", .fast_math = true});
  expect_matches_reference(coarse,
                           {.solver = "packed", .fast_math = true, .tolerance = tolerance_for(DType::BF16)});
}

TEST(PackedWeights, ANaNSpoilsOnlyItsRow) {
  const std::string text = product(3, {.coarse = true});
  const Tensors inputs = random_inputs(parse_graph(text));
  inputs[0].data<float>()[100] = NAN;
  std::fill_n(inputs[0].data<float>(), 96, 0.0F);
  for (const bool fast_math : {false, true})
    expect_matches_reference(text, {.solver = "packed",
                                    .fast_math = fast_math,
                                    .inputs = inputs,
                                    .tolerance = tolerance_for(DType::BF16)});
}

TEST(PackedWeights, HaveASolverOfLastResort) {
  expect_matches_reference(product(3, {.depth = 90}), {.without = "packed"});
  expect_matches_reference(product(3, {.codes = "i8", .zeros = ""}, "relu(%y)"), {.without = "packed"});
}

}  // namespace
}  // namespace ferrule
