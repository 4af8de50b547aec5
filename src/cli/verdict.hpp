// Whether a target's outputs are near enough to the reference's, as `verify` judges it.
#pragma once

#include "cli/session.hpp"

namespace ferrule::cli {

/// A graph's run on the target.
struct Trial {
  std::vector<std::string> output_names;
  Tensors outputs;
  /// The coarsest type in which it computed, and why that is not f32.
  DType coarsest = DType::F32;
  std::string_view cause;
};

Trial run_trial(const Graph& graph, const Tensors& inputs, const Options& options);
/// The same, with a session of that graph.
Trial run_trial(Session& session, const Graph& graph, const Options& options);

/// In f64 if the flags ask for it.
Tensors reference_outputs(const Graph& graph, const Tensors& inputs, const Options& options);

struct Verdict {
  bool passed = true;
  /// The tolerances in force.
  std::string tolerances;
  /// A line for each output, and indented ones for what is remarkable about it.
  std::string findings;
};

Verdict judge(const Trial& trial, const Tensors& expected, const Options& options);

}  // namespace ferrule::cli
