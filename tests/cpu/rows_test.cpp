// The composites that have kernels of their own.
#include <cmath>

#include "harness.hpp"

namespace ferrule {
namespace {

TEST(Softmax, LongRowsWithPeaksMasksAndNans) {
  constexpr int64_t length = 5003;
  const Tensor x = random_tensor(DType::F32, {6, length}, 1);
  const auto row = [&](int64_t number) { return std::span(x.data<float>() + number * length, length); };
  row(1)[7] = row(1)[length - 1] = 30;
  row(2)[0] = 25;
  std::ranges::fill(row(3).first(4000), -INFINITY);
  std::ranges::fill(row(4), -INFINITY);
  row(5)[99] = NAN;
  for (const bool logarithm : {false, true}) {
    expect_matches_reference(format("input %x: f32[6, {}]\noutput y = softmax[1, {}](%x)", length, logarithm),
                             {.solver = "softmax", .inputs = {x}});
  }
}

TEST(Recurrence, EachCellIsOneStep) {
  for (const auto& [cell, gates, states] : {std::tuple("rnn", 1, 1), {"gru", 3, 1}, {"lstm", 4, 2}}) {
    for (const int batch : {1, 29}) {
      constexpr int hidden = 37;
      expect_matches_reference(format(R"(input %x: f32[5, {1}, {2}]
                input %first: f32[{1}, {3}]
                output y = recurrence[{0}](%x, f32[{2}, {4}]{{random 1 in [-0.2, 0.2]}}, %first, f32[{2}]{{random 2}}))",
                                      cell, batch, gates * hidden, states * hidden, hidden),
                               {.solver = "recurrence", .most_steps = 1});
    }
  }
}

}  // namespace
}  // namespace ferrule
