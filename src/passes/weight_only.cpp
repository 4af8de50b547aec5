// Products of floats with weights of 4 or 8 bits. Afterwards each is a PackedMatMul, whether its weights came
// so or are rounded here.
#include "passes/passes.hpp"
#include "passes/weight_tables.hpp"

namespace ferrule {
namespace {

/// matmul(x, dequantize(codes, scales, zeros)) -> packed_matmul(x, table).
std::optional<Value> pack_coded_weights(Builder& b, const Node& matmul) {
  const std::vector<CodedWeights> parts = coded_weights(matmul);
  if (parts.empty()) return std::nullopt;
  return b.make(parts[0].op, {matmul.input(0), b.constant(table_of(parts))});
}

std::optional<Value> round_float_weights(Builder& b, const Node& matmul, const LowPrecision& wanted) {
  const std::optional<StoredMatrix> weights = float_weights(matmul);
  // Small weights stay in the cache, and a short column would be mostly padding.
  if (!weights || weights->blob.is_small() || weights->depth < 2 * WeightFormat::least_group)
    return std::nullopt;
  const int64_t bits = bit_width(*wanted.weights), run = std::min(wanted.group_size, weights->depth);
  const WeightFormat format = rounded_format(bits, group_within(run, weights->depth).value());
  // Beside the error of 4-bit weights, that of 8-bit activations does not show.
  return b.make(PackedMatMul{format, bits == 4},
                {matmul.input(0), b.constant(rounded_table(*weights, format, run))});
}

void check(const LowPrecision& wanted) {
  if (wanted.weights != DType::I4 && wanted.weights != DType::I8)
    fail("weights can be kept in i4 or i8, not in {}", name_of(*wanted.weights));
  if (wanted.group_size <= 0 || wanted.group_size % WeightFormat::least_group != 0)
    fail("the group size must be a positive multiple of {}, not {}", WeightFormat::least_group,
         wanted.group_size);
}

}  // namespace

void pack_weights(Rewriter& rewriter) {
  const LowPrecision& wanted = rewriter.options().low_precision;
  Rules rules = {{"pack_coded_weights", MatMul::kind, Accuracy::Rounding, pack_coded_weights}};
  if (wanted.weights) {
    check(wanted);
    const auto round = [&](Builder& b, const Node& matmul) { return round_float_weights(b, matmul, wanted); };
    rules.push_back({"round_float_weights", MatMul::kind, Accuracy::Rounding, round});
  }
  rewriter.run(rules);
}

}  // namespace ferrule
