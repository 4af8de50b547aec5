#include "target/cpu/bytes/kernels.hpp"

#include "harness.hpp"
#include "support/quantized_layer.hpp"

namespace ferrule {
namespace {

TEST(Bytes, RandomLayersAreExact) {
  for (int seed = 0; seed < seed_count(120) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const QuantizedLayer layer = random_quantized_layer(dice);
    expect_matches_reference(
        layer.text, {.solver = layer.is_conv ? "ConvImplicitGemmBytes" : "gemm_bytes", .tolerance = 0});
  }
}

TEST(Bytes, NoInstructionSetSaturates) {
  constexpr int64_t depth = 512, columns = 3;
  const std::vector<uint8_t> a(depth, 255);
  const int64_t row = 0;
  const cpu::Run run = {0, depth};
  for (const cpu::ByteKernels& kernels : cpu::supported_byte_kernels()) {
    for (const int weight : {-128, 127}) {
      const std::vector<int8_t> b(depth * 64, static_cast<int8_t>(weight));
      std::vector<int32_t> start(64, 7), sums(64);
      const int64_t used = std::min(columns, kernels.lanes);
      kernels.multiply({a.data(), {&row, 1}, {&run, 1}, b.data(), used, start.data(), sums.data()});
      EXPECT_EQ(sums[used - 1], 7 + depth * 255 * weight) << kernels.lanes << " lanes";
    }
  }
}

TEST(Bytes, AResidualBlockIsOneStepForEachConvolution) {
  const std::string text = R"(
    input %x: u8[1, 9, 9, 64]
    %scale = broadcast[[1, 9, 9, 64]](f32[1, 1, 1, 1]{0.25})
    %unit = broadcast[[64, 1, 1, 64]](f32[1, 1, 1, 1]{0.001953125})
    %real = dequantize(%x, %scale)
    %first = conv(%real, dequantize(i8[64, 1, 1, 64]{random 1 in [-128, 127]}, %unit))
    %inner = dequantize(quantize[u8](relu(%first), %scale), %scale)
    %second = conv(%inner, dequantize(i8[64, 1, 1, 64]{random 2 in [-128, 127]}, %unit))
    output y = quantize[u8](relu(add(dequantize(quantize[i8](%second, %scale), %scale), %real)), %scale))";
  expect_matches_reference(text, {.solver = "ConvImplicitGemmBytes", .most_steps = 2});
}

TEST(Bytes, OpenRowsAndScalesOfTheRun) {
  const std::string text = R"(
    input %x: u8[n, 24]
    input %scale: f32[1, 1]
    input %zero: u8[1, 1]
    %weights = dequantize(i8[24, 70]{random 1 in [-128, 127]}, broadcast[[24, 70]](f32[1, 70]{random 2}))
    output y = gelu(matmul(dequantize(%x, broadcast[[n, 24]](%scale), broadcast[[n, 24]](%zero)), %weights)))";
  expect_matches_reference(text, {.solver = "gemm_bytes", .tolerance = 1e-3});
}

TEST(Bytes, SignedImagesWithChannelsFirstAreCopiedForThem) {
  expect_matches_reference(R"(
    input %x: i8[8, 4, 4, 2]
    output y = conv(transpose[[0, 2, 3, 1]](%x), i8[2, 3, 1, 4]{random 1 in [-128, 127]}))",
                           {.solver = "ConvImplicitGemmBytes", .tolerance = 0});
}

TEST(Bytes, RegionsOrderAndWrapThem) {
  expect_matches_reference(R"(
    input %x: i8[2, 9, 9, 37]
    input %u: u8[75]
    output pooled = window_reduce[max, [3, 3], [2, 2], [1, 1], [1, 1], [1, 1]](%x)
    output padded = pad[[3], [2]](max(%u, 3), u8[]{200})
    output wrapped = cast[i8](%u)
    output sum = add(%u, 250))");
}

}  // namespace
}  // namespace ferrule
