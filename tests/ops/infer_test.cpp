#include "ops/text.hpp"
#include "support/errors.hpp"

namespace ferrule {
namespace {

TEST(Infer, ErrorsStateTheFacts) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases{
      {"add(%x)", "add takes 2 operands but was given 1"},
      {"cast[f16]()", "cast takes 1 operand but was given 0"},
      {"gather(%x)", "gather takes at least 2 operands but was given 1"},
      {"add(%x, cast[f16](%x))", "operands f32[n, 4] and f16[n, 4] differ in element type"},
      {"add(%x, f32[3]{1})", "cannot broadcast [n, 4] and [3] together"},
      {"where(%x, %x, %x)", "the condition must be bool, but is f32[n, 4]"},
      {"sqrt(i32[]{4})", "sqrt is not defined for i32"},
      {"reshape[[n, 5]](%x)", "cannot reshape [n, 4] (4*n elements) to [n, 5] (5*n elements)"},
      {"reshape[[-1, 4]](%x)", "the shape [-1, 4] has a negative size"},
      {"transpose[[0, 0]](%x)", "[0, 0] is not a permutation"},
      {"transpose[[0]](%x)", "the permutation has 1 entries but there are 2 axes"},
      {"broadcast[[n, 8]](%x)", "cannot broadcast [n, 4] to [n, 8]"},
      {"slice[[0, 2], [n, 3]](%x)", "the slice reads position 4 of axis 1 of [n, 4]"},
      {"slice[[0, 0], [n, 1], [1, 0]](%x)", "a slice's step must not be 0"},
      {"pad[[0, -1]](%x, 0)", "pads must not be negative"},
      {"pad(%x, %x)", "the fill value must have rank 0"},
      {"concat[0](%x, f32[1, 3]{0})", "cannot join [n, 4] and [1, 3] along axis 0"},
      {"concat[1](%x, f32[3]{0})", "cannot join [n, 4] and [3] along axis 1"},
      {"gather(%x, %x)", "indices must be integers, but are f32[n, 4]"},
      {"gather[1](%x, i8[]{0}, i8[]{0})", "2 indices from axis 1 on are too many for [n, 4]"},
      {"reduce[sum, [2]](%x)", "axis 2 is out of range for a tensor of rank 2"},
      {"reduce[sum, [1, 1]](%x)", "axes [1, 1] must ascend without repeats"},
      {"reduce[sum, [0]](bool[2]{1})", "the operand must hold numbers"},
      {"arg_reduce[max, 0](f32[0]{})", "axis 0 of [0] is empty"},
      {"softmax(i32[2]{1})", "the operand must hold floats"},
      {"matmul(%x, f32[3, 4]{1})", "cannot multiply matrices of [n, 4] and [3, 4]"},
      {"conv(%image, f32[8, 3, 3, 32]{1})", "input has 64 channels but the weights expect 32 x group 1"},
      {"conv[groups=2](%image, f32[3, 1, 1, 32]{1})", "the weights' 3 filters do not divide into 2 groups"},
      {"conv[groups=0](%image, %image)", "group must be positive, not 0"},
      {"conv[[1, 0]](%image, %image)", "strides must be positive, not [1, 0]"},
      {"conv(%image, %x)", "input has rank 4 but the weights have rank 2"},
      {"window_reduce[max, [9, 9]](%image)", "a window of [9, 9] does not fit in an input of [5, 5]"},
      {"conv_transpose(%image, %image)", "input has 64 channels but the weights expect 1"},
      {"attention(%image, %image, %x)", "do not fit together"},
      {"attention(f32[1, 7, 5, 64]{0}, %image, %image)", "7 query heads cannot share 5 key heads"},
      {"attention(%image, %image, %image, %x)", "the bias is f32[n, 4] but the scores are f32[1, 5, 5, 5]"},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(fails_with(entry.second, [&] {
      parse_graph(format("input %x: f32[n, 4]\ninput %image: f32[1, 5, 5, 64]\noutput y = {}", entry.first));
    })) << entry.first;
  }
}

}  // namespace
}  // namespace ferrule
