// Choosing the next token, in ordinary operators, so that it runs on every target and within the model's own
// replay.
#pragma once

#include "ops/builder.hpp"

namespace ferrule::decode {

struct Sampling {
  /// 0 takes the likeliest token.
  double temperature = 0;
  /// Only this many of the likeliest take part, or all for 0.
  int64_t top_k = 0;
  /// Of those, only the fewest whose probabilities add up to this share.
  double top_p = 1;
  uint64_t seed = 0;

  /// What decides the graph. The numbers themselves are its inputs.
  enum class Form { Greedy, AmongAll, AmongBest };
  Form form() const;
  /// An InputError unless each number is in its range.
  void check() const;
  /// The input `settings_input`.
  Tensor settings() const;
};

// The inputs that choosing adds to a graph. All sequences share them.

inline constexpr std::string_view settings_input = "sampling settings";
/// Added to the scores: minus infinity for each token that must not be chosen.
inline constexpr std::string_view bias_input = "token bias";
/// How many tokens `Form::AmongBest` ranks.
Dim candidate_count();

/// What stands for a token when the scores hold a NaN.
inline constexpr int64_t no_token = -1;

/// An i64[1], from a score for each token. `seed` and `position` are i64[1] too, and decide the draw.
Value choose_token(Builder& b, Value scores, Sampling::Form form, Value seed, Value position);

}  // namespace ferrule::decode
