// The two graphs that generate text. One reads a sequence's prompt and fills its row of the caches; the other
// reads the latest token of every sequence. Both end by choosing the next token.
//
// An output has the name of the input that it becomes. Each sequence has its own length, so no prompt is
// padded.
#pragma once

#include "decode/exported.hpp"
#include "decode/in_place.hpp"
#include "decode/sampling.hpp"
#include "ir/signature.hpp"

namespace ferrule::decode {

/// What changes with each token: an input and an output of both graphs, as i64[3] for each sequence.
struct SequenceState {
  static constexpr std::string_view name = "sequence state";
  /// The token chosen last, and how many came before it.
  int64_t token = 0, length = 0;
  uint64_t seed = 0;
};

/// The prompt's graph takes this too, as i64[prompt_length].
inline constexpr std::string_view prompt_input = "prompt";
Dim prompt_length();

/// The graph that reads one token of one sequence. It takes `token_input`, `length_input`, the `extras` and
/// the `caches`, and gives the logits and then each cache that grows. Guards on `past_length` go to `limits`.
Graph step_in_place(const Exported& model, const std::vector<Signature::Entry>& extras,
                    const std::vector<Signature::Entry>& caches, std::vector<Guard>& limits);
inline constexpr std::string_view token_input = "token";

class Decoder {
 public:
  /// The two may be one file. What is wrong with either is said now.
  Decoder(const Exported& prompt_model, const Exported& step_model);

  /// The user's inputs, for one sequence.
  const Signature& extras() const { return extras_; }
  /// On `past_length`, before each step.
  const std::vector<Guard>& limits() const { return limits_; }
  int64_t vocabulary() const { return prompt_.outputs()[0].value.dim(0).value(); }

  /// Its outputs are the state and whole caches, and what an encoder's states give once for all tokens.
  Graph prompt_graph(Sampling::Form form) const;
  /// Every input but those of sampling has a row for each sequence.
  Graph step_graph(Sampling::Form form, int64_t sequences) const;

 private:
  void import_prompt(const Exported& model, const std::vector<onnx::DeclaredInput>& pasts);
  void import_step(const Exported& model);

  Signature extras_;
  std::vector<Guard> limits_;
  /// For one sequence, with the scores as their first output.
  Graph prompt_, step_;
};

}  // namespace ferrule::decode
