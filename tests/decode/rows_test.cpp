#include "decode/rows.hpp"

#include "ops/builder.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "support/compare.hpp"
#include "support/inputs.hpp"

namespace ferrule::decode {
namespace {

constexpr int64_t rows = 3;

Tensor stacked(Tensors parts) {
  for (Tensor& part : parts) {
    Shape shape = part.shape();
    shape.insert(shape.begin(), 1);
    part = part.reshaped(shape);
  }
  return evaluate(Concat{0}, parts)[0];
}

TEST(Rows, EachRowGetsWhatItWouldAlone) {
  const Graph graph = parse_graph(R"(
    input %shared: f32[2, 4, 6]
    input %x: f32[2, 4, 6]
    input %at: i64[5]
    input %fill: f32[]
    %row = reshape[[1, 48]](%x)
    %heads = reshape[[1, 2, 4, 6]](%x)
    output same = exp(%shared)
    output pointwise = cast[f16](add(%x, %shared))
    output moved = transpose[[2, 0, 1]](slice[[0, 3, 1], [2, 2, 3], [1, -2, 1]](%x))
    output repeated = broadcast[[3, 48]](%row)
    output joined = concat[1](%x, %shared)
    output joined_rows = concat[1](%row, reshape[[1, 48]](%shared))
    output padded = pad[[0, 1, 0], [1, 0, 2]](%x, f32[]{7})
    output padded_by_row = pad[[0, 1, 0], [1, 0, 2]](%x, %fill)
    output reduced = reduce[mean, [0, 2]](scan[1](normalize[[2]](softmax[0](%x))))
    output ranked = add(top_k[1](%x), arg_reduce[min, 2](%x))
    output looked_up = gather[1](%shared, %at)
    output taken = gather[1](%x, %at, %at)
    output taken_alike = gather[2](%x, i64[2]{5, 0})
    output by_weights = matmul(reshape[[8, 6]](%x), reshape[[6, 8]](%shared))
    output of_weights = matmul(%shared, transpose[[0, 2, 1]](%x))
    output attended = attention[0.5](%heads, reshape[[1, 2, 4, 6]](%shared), %heads)
    output convolved = conv(%x, f32[3, 2, 6]{random 1})
  )");
  std::vector<Tensors> inputs, outputs;
  for (int64_t row = 0; row < rows; ++row) {
    inputs.push_back(random_inputs(graph, {}, row + 1));
    inputs.back()[0] = inputs[0][0];
    outputs.push_back(evaluate(graph, inputs.back()));
  }
  const auto all = [](const std::vector<Tensors>& lists, size_t i) {
    return stacked({lists[0][i], lists[1][i], lists[2][i]});
  };

  const Graph mapped = over_rows(graph, rows, [](const Port& input) { return input.name != "shared"; });
  const Tensors results = evaluate(mapped, {inputs[0][0], all(inputs, 1), all(inputs, 2), all(inputs, 3)});
  for (size_t i = 0; i < results.size(); ++i)
    EXPECT_TRUE(is_close(results[i], all(outputs, i))) << graph.outputs()[i].name;
}

}  // namespace
}  // namespace ferrule::decode
