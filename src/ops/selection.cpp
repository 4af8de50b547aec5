#include "ops/selection.hpp"

#include <algorithm>
#include <array>

#include "ops/loops/loops.hpp"

namespace ferrule {
namespace {

using Box = std::array<float, 4>;

float area(const Box& box) { return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F); }

/// In float, which is what decides a tie with the threshold elsewhere too.
bool overlaps(const Box& a, const Box& b, float threshold) {
  const float shared =
      area({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared > 0 && shared / (area(a) + area(b) - shared) > threshold;
}

}  // namespace

Type infer(const NonZero& /*op*/, const Types& inputs) {
  if (inputs[0].dtype != DType::Bool || inputs[0].rank() != 1)
    fail("the operand must be a vector of bool, but is {}", to_string(inputs[0]));
  return {DType::I64, inputs[0].shape};
}

Type infer(const Suppress& /*op*/, const Types& inputs) {
  const Dims& shape = inputs[1].shape;
  if (shape.size() != 2 || inputs != Types{{DType::F32, {shape[0], shape[1], 4}},
                                           {DType::Bool, shape},
                                           {DType::F32, {}},
                                           {DType::I64, {}}})
    fail("the operands must be f32[G, N, 4], bool[G, N], f32[] and i64[]");
  return inputs[1];
}

void run_loops(const NonZero& /*op*/, const Operands& at) {
  const int64_t size = at.output.size();
  auto* next = at.output.data<int64_t>();
  for (int64_t i = 0; i < size; ++i) {
    if (at.inputs[0].data<bool>()[i]) *next++ = i;
  }
  std::fill(next, at.output.data<int64_t>() + size, 0);
}

void run_loops(const Suppress& /*op*/, const Operands& at) {
  const int64_t count = at.output.shape()[1], limit = *at.inputs[3].data<int64_t>();
  const float threshold = *at.inputs[2].data<float>();
  std::vector<Box> kept;
  for (int64_t i = 0; i < at.output.size(); ++i) {
    if (i % count == 0) kept.clear();
    Box box;
    std::copy_n(at.inputs[0].data<float>() + 4 * i, 4, box.begin());
    const bool keeps =
        at.inputs[1].data<bool>()[i] && std::ssize(kept) < limit &&
        std::ranges::none_of(kept, [&](const Box& other) { return overlaps(other, box, threshold); });
    if (keeps) kept.push_back(box);
    at.output.data<bool>()[i] = keeps;
  }
}

}  // namespace ferrule
