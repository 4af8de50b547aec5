#include "decode/sampling.hpp"

#include <cmath>
#include <numeric>

#include "decode/rows.hpp"
#include "ops/evaluate.hpp"
#include "passes/pipeline.hpp"
#include "support/compare.hpp"

namespace ferrule::decode {
namespace {

/// How often each token is drawn, at consecutive positions under one seed.
std::vector<double> shares_drawn(const std::vector<double>& probabilities, const Sampling& sampling,
                                 int64_t draws, std::optional<DType> precision = std::nullopt) {
  const int64_t vocabulary = std::ssize(probabilities);
  std::vector<double> scores = probabilities;
  for (double& score : scores) score = std::log(score);
  Graph graph;
  Builder b(graph);
  const Value position = graph.add_input("position", {DType::I64, {1}});
  const Value logits = b.constant(Tensor::from_reals(DType::F32, {vocabulary}, scores));
  graph.add_output("token", choose_token(b, logits, sampling.form(), b.full(position.type(), 7), position));
  graph = over_rows(graph, draws, [](const Port& input) { return input.name == "position"; });
  optimize(graph, {.precision = precision, .narrow_io = true});

  Ints positions(draws);
  std::iota(positions.begin(), positions.end(), 0);
  const Tensors inputs = {
      Tensor::from_integers(DType::I64, {draws, 1}, positions),
      Tensor::from_integers(precision.value_or(DType::F32), {vocabulary}, Ints(vocabulary)),
      sampling.settings()};
  const Bindings sizes = {
      {candidate_count().symbol_name(), sampling.top_k > 0 ? sampling.top_k : vocabulary}};
  std::vector<double> shares(vocabulary);
  for (const int64_t token : evaluate_body(graph, inputs, sizes)[0].to_integers())
    shares.at(token) += 1.0 / static_cast<double>(draws);
  return shares;
}

TEST(Sampling, DrawsFollowTheProbabilities) {
  constexpr int64_t draws = 4000;
  const std::vector<double> model = {0.1, 0.4, 0.05, 0.25, 0.2};
  const std::pair<Sampling, std::vector<double>> cases[] = {
      {{.temperature = 1}, model},
      {{.temperature = 0.5}, {0.01, 0.16, 0.0025, 0.0625, 0.04}},
      {{.temperature = 1e-300}, {0, 1, 0, 0, 0}},
      {{.temperature = 1e300}, {1, 1, 1, 1, 1}},
      {{.temperature = 1, .top_k = 3}, {0, 0.4, 0, 0.25, 0.2}},
      {{.temperature = 1, .top_p = 0.6}, {0, 0.4, 0, 0.25, 0}},
      {{.temperature = 1, .top_p = 0.9}, {0.1, 0.4, 0, 0.25, 0.2}},
      {{.temperature = 1, .top_p = 1e-300}, {0, 1, 0, 0, 0}},
      // The share is of what the top k leave: 0.65 is more than three quarters of 0.85.
      {{.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 0.4, 0, 0.25, 0}},
  };
  for (const auto& [sampling, weights] : cases) {
    const std::vector<double> shares = shares_drawn(model, sampling, draws);
    for (size_t token = 0; token < model.size(); ++token) {
      const double expected = weights[token] / std::reduce(weights.begin(), weights.end());
      const double deviation = std::sqrt(expected * (1 - expected) / draws);
      EXPECT_NEAR(shares[token], expected, 4 * deviation + 1e-9)
          << "token " << token << " at " << sampling.temperature << ", " << sampling.top_k << ", "
          << sampling.top_p;
    }
  }
}

// In 16 bits a running sum of so many would stall, and the noise would have few values.
TEST(Sampling, ALongNucleusEndsInTheRightPlaceInANarrowedModel) {
  const std::vector<double> even(1000, 0.001);
  const Sampling sampling = {.temperature = 1, .top_p = 0.6005};
  const std::vector<double> shares = shares_drawn(even, sampling, 500, DType::BF16);
  EXPECT_EQ(shares, shares_drawn(even, sampling, 500));
  EXPECT_GT(std::reduce(shares.begin() + 580, shares.begin() + 601), 0);
  EXPECT_EQ(std::reduce(shares.begin() + 601, shares.end()), 0);
}

}  // namespace
}  // namespace ferrule::decode
