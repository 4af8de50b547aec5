#include <algorithm>
#include <atomic>
#include <cmath>

#include "ops/builder.hpp"
#include "ops/evaluate.hpp"
#include "ops/packed_matmul.hpp"
#include "ops/text.hpp"
#include "passes/pipeline.hpp"
#include "support/coded_weights.hpp"
#include "support/compare.hpp"
#include "support/errors.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

std::vector<const Node*> packed_products(const Graph& graph) {
  std::vector<const Node*> nodes = graph.sorted();
  std::erase_if(nodes, [](const Node* node) { return !node->is<PackedMatMul>(); });
  return nodes;
}

/// The formats of the packed products that the passes leave, which must keep the graph's results.
std::string formats_after_passes(const std::string& text) {
  const Graph before = parse_graph(text);
  Graph after = before.clone();
  optimize(after, {});
  const Tensors inputs = random_inputs(before);
  EXPECT_TRUE(is_close(evaluate(after, inputs), evaluate(before, inputs))) << text;
  return join(packed_products(after), "; ",
              [](const Node* node) { return to_string(node->attrs<PackedMatMul>().format); });
}

std::string formats_of(const CodedMatrix& weights) {
  return formats_after_passes(
      format("input %x: {}[3, {}]\noutput y = matmul(%x, {})", weights.dtype, weights.depth, weights.text()));
}

TEST(CodedWeights, KeepTheirFormat) {
  EXPECT_EQ(formats_of({}), "4 bits in groups of 32, f32 scales, u8 zeros");
  EXPECT_EQ(formats_of({.depth = 71, .group = 16, .codes = "i4", .zeros = ""}),
            "4 bits in groups of 16, f32 scales, no zeros");
  EXPECT_EQ(formats_of({.codes = "i4", .zeros = "i4"}), "4 bits in groups of 32, f32 scales, u8 zeros");
  EXPECT_EQ(formats_of({.zeros = ""}), "4 bits in groups of 32, f32 scales, u8 zeros");
  EXPECT_EQ(formats_of({.codes = "i8", .scales = "f16", .zeros = "i8"}),
            "8 bits in groups of 32, f16 scales, u8 zeros");
  EXPECT_EQ(formats_of({.codes = "u8", .zeros = "f32"}), "8 bits in groups of 32, f32 scales, f32 zeros");
}

TEST(CodedWeights, ALongGroupRepeatsItsFactors) {
  EXPECT_EQ(formats_of({.depth = 600, .group = 256}), "4 bits in groups of 128, f32 scales, u8 zeros");
  EXPECT_EQ(formats_of({.group = 48}), "4 bits in groups of 16, f32 scales, u8 zeros");
  EXPECT_EQ(formats_of({.depth = 190, .group = 190}), "4 bits in groups of 64, f32 scales, u8 zeros");
}

TEST(CodedWeights, MayLieInRowsOfTheDepth) {
  EXPECT_EQ(formats_after_passes(R"(
    input %x: f32[2, 128]
    %scale = reshape[[128, 90]](broadcast[[2, 64, 90]](f32[2, 1, 90]{random 1}))
    output blocked = matmul(%x, dequantize(unpack[i4](u8[128, 45]{random 2 in [0, 255]}), %scale))
    output by_column = matmul(%x, dequantize(i8[128, 40]{random 3}, broadcast[[128, 40]](f32[1, 40]{random 4}))))"),
            "4 bits in groups of 64, f32 scales, no zeros; 8 bits in groups of 128, f32 scales, no zeros");
}

TEST(CodedWeights, OthersStayAsTheyAre) {
  EXPECT_EQ(formats_of({.group = 8}), "");
  EXPECT_EQ(formats_after_passes(R"(
    input %x: f32[2, 80]
    input %q: i8[2, 80]
    input %scale: f32[1, 80]
    %w = i8[80, 80]{random 1}
    %unit = broadcast[[80, 80]](f32[1, 1]{0.1})
    output scaled_by_row = matmul(%x, dequantize(%w, broadcast[[80, 80]](f32[80, 1]{random 2})))
    output scaled_by_input = matmul(%x, dequantize(%w, broadcast[[80, 80]](%scale)))
    output both_in_8_bits = matmul(dequantize(%q, slice[sizes=[2, 80]](%unit)), dequantize(%w, %unit))
    output in_2_bits = matmul(%x, dequantize(unpack[u2](u8[80, 80]{random 3}), broadcast[[80, 320]](f32[1, 1]{0.1}))))"),
            "");
}

TEST(CodedWeights, SiblingsOfOneFormatMerge) {
  EXPECT_EQ(formats_after_passes(format(R"(
    input %x: f32[2, 96]
    output a = add(matmul(%x, {}), f32[96]{{random 9}})
    output b = matmul(%x, {})
    output c = matmul(%x, {}))",
                                        CodedMatrix{.columns = 96}.text(),
                                        CodedMatrix{.columns = 104, .seed = 2}.text(),
                                        CodedMatrix{.columns = 96, .group = 16, .seed = 3}.text())),
            "4 bits in groups of 32, f32 scales, u8 zeros; 4 bits in groups of 16, f32 scales, u8 zeros");
}

/// The product with an identity matrix, which shows the weights.
Graph showing(const Blob& weights) {
  Graph graph;
  Builder b(graph);
  const int64_t depth = weights.shape()[0];
  graph.add_output("y", b.matmul(graph.add_input("x", {DType::F32, {depth, depth}}), b.constant(weights)));
  return graph;
}

std::vector<double> rounded(const Tensor& weights, DType dtype, int64_t group_size) {
  Graph graph = showing(Blob(weights));
  optimize(graph, {.low_precision = {.weights = dtype, .group_size = group_size}});
  EXPECT_EQ(packed_products(graph).size(), 1);
  const int64_t depth = weights.shape()[0];
  std::vector<double> identity(depth * depth);
  for (int64_t i = 0; i < depth; ++i) identity[i * depth + i] = 1;
  return evaluate(graph, {Tensor::from_reals(DType::F32, {depth, depth}, identity)})[0].to_reals();
}

Tensor random_weights(int64_t depth, int64_t columns) {
  return evaluate(
      parse_graph(format("%w = f32[{}, {}]{{random 1}}\noutput w = mul(mul(%w, %w), %w)", depth, columns)),
      {})[0];
}

/// Of rounding to the nearest point of a grid that covers each group and 0, or with 8 bits its mirror image
/// too.
double plain_squared_error(const Tensor& weights, DType dtype, int64_t group_size) {
  const std::vector<double> w = weights.to_reals();
  const int64_t depth = weights.shape()[0], columns = weights.shape()[1];
  double error = 0;
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t first = 0; first < depth; first += group_size) {
      std::vector<double> group;
      for (int64_t k = first; k < std::min(first + group_size, depth); ++k)
        group.push_back(w[k * columns + column]);
      const double low = std::min(std::ranges::min(group), 0.0),
                   high = std::max(std::ranges::max(group), 0.0);
      const double step = dtype == DType::I4 ? (high - low) / 15 : std::max(-low, high) / 127;
      for (const double x : group)
        error += std::pow(std::remainder(dtype == DType::I4 ? x - low : x, step), 2);
    }
  }
  return error;
}

TEST(RoundedWeights, AreNoFurtherOffThanPlainRounding) {
  const Tensor weights = random_weights(300, 37);
  const std::vector<double> exact = weights.to_reals();
  for (const int64_t group_size : {16, 32, 48, 256, 512}) {
    // A scale of 8 digits never fits a group's largest weight exactly, which at 8 bits is all there is to
    // gain.
    for (const auto& [dtype, bound] : {std::pair(DType::I4, 0.95), {DType::I8, 1.1}}) {
      const std::vector<double> found = rounded(weights, dtype, group_size);
      double error = 0;
      for (size_t i = 0; i < found.size(); ++i) error += std::pow(found[i] - exact[i], 2);
      EXPECT_LT(error, bound * plain_squared_error(weights, dtype, group_size))
          << name_of(dtype) << " " << group_size;
    }
  }
}

TEST(RoundedWeights, TakeAnyMagnitude) {
  const std::vector<double> values = {0, 1e-30, -3e30, 5, HUGE_VAL, NAN};
  const Tensor weights = random_weights(64, 70);
  for (int64_t k = 0; k < 64; ++k) weights.write(70 * k, std::span(values));
  for (const DType dtype : {DType::I4, DType::I8}) {
    const std::vector<double> found = rounded(weights, dtype, 32);
    for (int column = 0; column < 4; ++column)
      EXPECT_NEAR(found[column], values[column], std::abs(values[column]) / 100);
    EXPECT_TRUE(std::isnan(found[4]) && std::isnan(found[5]));
    EXPECT_NEAR(found[6], weights.to_reals()[6], 0.1);
  }
}

TEST(RoundedWeights, AreLazyAndKnownByTheirSource) {
  std::atomic<int> loads = 0;
  const Blob weights(DType::F32, {256, 128}, [&] { return ++loads, random_weights(256, 128); });
  const auto key_with = [&](DType dtype, int64_t group_size) {
    Graph graph = showing(weights);
    optimize(graph, {.precision = DType::F16, .low_precision = {.weights = dtype, .group_size = group_size}});
    const Node& product = *packed_products(graph).at(0);
    EXPECT_EQ(product.output().dtype(), DType::F16);
    return product.input(1).node().attrs<Constant>().value.key();
  };
  EXPECT_EQ(key_with(DType::I4, 32), key_with(DType::I4, 32));
  EXPECT_NE(key_with(DType::I4, 32), key_with(DType::I4, 64));
  EXPECT_NE(key_with(DType::I4, 32), key_with(DType::I8, 32));
  EXPECT_EQ(loads, 0);
}

TEST(RoundedWeights, OnlyLargeConstantsAreRounded) {
  Graph graph = parse_graph(R"(
    input %x: f32[2, 64]
    input %ids: i64[2]
    input %w: f32[64, 80]
    %table = f32[90, 64]{random 1}
    output tied = matmul(gather(%table, %ids), transpose[[1, 0]](%table))
    output changing = matmul(%x, %w)
    output small = matmul(%x, f32[64, 64]{random 2}))");
  optimize(graph, {.low_precision = {.weights = DType::I8}});
  EXPECT_EQ(packed_products(graph), std::vector{&graph.outputs()[0].value.node()});
}

TEST(RoundedWeights, AGroupSizeThatNoKernelHasIsRefused) {
  Graph graph = showing(Blob(random_weights(64, 80)));
  EXPECT_TRUE(fails_with<InputError>("a positive multiple of 16, not 24", [&] {
    optimize(graph, {.low_precision = {.weights = DType::I4, .group_size = 24}});
  }));
}

}  // namespace
}  // namespace ferrule
