#include "cli/conv/bias_gradient.hpp"

#include <cmath>

#include "base/stopwatch.hpp"
#include "cli/compare.hpp"
#include "ops/builder.hpp"
#include "ops/evaluate.hpp"

namespace ferrule::cli {

BiasGradient compute_bias_gradient(const Tensor& gradient, const View& view, const CompileOptions& options,
                                   int64_t iterations) {
  const int64_t channels = view.shape.back().value();
  const int64_t inner = std::max<int64_t>(view.strides.back().value(), 1);
  const Tensors inputs = {gradient.reshaped({gradient.size() / channels / inner, channels, inner})};
  Graph graph;
  const Value input = graph.add_input("dy", {view.dtype, to_dims(inputs[0].shape())});
  graph.add_output("db", Builder(graph).reduce(ReduceKind::Sum, input, {0, 2}));
  const Tensor expected = evaluate(graph, inputs)[0];

  Context context(compile(std::move(graph), options));
  const Tensor values = context.run(inputs)[0];
  const Stopwatch watch;
  for (int64_t i = 0; i < iterations; ++i) context.launch();
  context.finish();
  const double ms = watch.milliseconds() / static_cast<double>(iterations);
  const Difference difference = compare(expected, values, std::nullopt);
  const bool is_finite = difference.not_finite.count + difference.equally_not_finite.count == 0;
  return {values, ms, is_finite ? difference.rms : std::nan("")};
}

}  // namespace ferrule::cli
