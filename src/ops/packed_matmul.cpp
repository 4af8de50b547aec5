#include "ops/packed_matmul.hpp"

#include <numeric>

#include "base/parallel.hpp"
#include "ops/loops/loops.hpp"

namespace ferrule {
namespace {

bool is_float_of_16_or_32_bits(DType dtype) {
  return widened(dtype) == DType::F32 && !is_storage_type(dtype);
}

bool is_valid(const WeightFormat& f) {
  return (f.bits == 4 || f.bits == 8) && f.group >= WeightFormat::least_group &&
         WeightFormat::most_group % f.group == 0 && is_float_of_16_or_32_bits(f.scale) &&
         (f.zero == DType::U8 || is_float_of_16_or_32_bits(f.zero));
}

}  // namespace

std::string to_string(const WeightFormat& f) {
  return format("{} bits in groups of {}, {} scales, {} zeros", f.bits, f.group, name_of(f.scale),
                f.symmetric ? "no" : name_of(f.zero));
}

Type infer(const PackedMatMul& op, const Types& inputs) {
  const Type &x = inputs[0], &table = inputs[1];
  if (!is_valid(op.format)) fail("weights cannot have {}", to_string(op.format));
  if (x.rank() != 2 || !is_float_of_16_or_32_bits(x.dtype))
    fail("{} is no matrix of f32, f16 or bf16", to_string(x));
  if (table.rank() != 3 || !is_static(table.shape) || !x.shape[1].is_constant() ||
      table != Type{DType::U32, {table.shape[0], ceil_div(x.shape[1], op.format.group), op.format.words()}}) {
    fail("{} is no table of weights for {} with {}", to_string(table), to_string(x), to_string(op.format));
  }
  return {x.dtype, {x.shape[0], table.shape[0]}};
}

void run_loops(const PackedMatMul& op, const Operands& at) {
  const Tensor& table = at.inputs[1];
  const int64_t rows = at.output.shape()[0], columns = at.output.shape()[1], depth = at.inputs[0].shape()[1];
  const int64_t group = op.format.group, groups = table.shape()[1];
  const std::vector<double> x = at.inputs[0].to_reals();
  std::vector<double> sums(at.output.size());
  parallel_for(columns, elements_per_thread / (rows * depth + 1) + 1, [&](int64_t begin, int64_t end) {
    std::vector<double> weights(depth);
    for (int64_t column = begin; column < end; ++column) {
      for (int64_t k = 0; k < depth; ++k)
        weights[k] = WeightGroup(op.format, table, column * groups + k / group).weight(k % group);
      for (int64_t row = 0; row < rows; ++row)
        sums[row * columns + column] =
            std::inner_product(weights.begin(), weights.end(), x.begin() + row * depth, 0.0);
    }
  });
  at.output.write(0, std::span<const double>(sums));
}

}  // namespace ferrule
