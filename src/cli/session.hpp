#pragma once

#include "cli/model.hpp"

namespace ferrule::cli {

/// A compiled graph, bound to its inputs and ready to launch.
struct Session {
  /// Runs -O and -p first. The inputs have the graph's types, which --narrow-io may then change.
  Session(Graph graph, const Tensors& graph_inputs, const Options& options);
  Session(std::shared_ptr<const Program> compiled, const Tensors& graph_inputs, const Options& options);

  void set_inputs(const Tensors& graph_inputs);
  /// Issues a run, with the copies if the flags ask for them. `context.finish()` waits for it.
  void issue();
  /// Runs, and returns the outputs.
  Tensors run();

  std::shared_ptr<const Program> program;
  Context context;
  Tensors inputs;
  bool offload_copy;
  double import_ms = 0;

 private:
  /// The run that bound the steps has not been used yet.
  bool has_unread_run_ = false;
};

/// "Target: cpu (...)".
std::string target_line(const Target& target);
/// The solver, and its configuration if it has one.
std::string candidate_name(const Candidate& candidate);
/// That, with its time and where the time comes from.
std::string describe_candidate(const Candidate& candidate);

/// Compiles the model for these inputs.
std::unique_ptr<Session> open_session(const LoadedModel& model, const Tensors& inputs,
                                      const Options& options);

/// Loads and compiles the model, prints the target and logs what that cost. Saves it if the flags say so.
std::unique_ptr<Session> start_session(const Options& options);

/// For a command that compiles many times: opens the target, so that a missing one is said once, and makes
/// `options` name it. Returns the line that says which it is.
std::string settle_target(CompileOptions& options);

/// For a command that works on the graph itself. If the sizes that the model computes break what its graph
/// assumes, which only a run shows, this gives it one that holds for these inputs.
void settle_graph(LoadedModel& model, const Tensors& inputs, const Options& options);

/// Writes the latest run's outputs if --save-outputs is given.
void save_outputs(Session& session, const Options& options);

}  // namespace ferrule::cli
