// From the flags to a graph and the tensors to run it on.
#pragma once

#include "api/model.hpp"
#include "cli/shapes.hpp"

namespace ferrule::cli {

struct LoadedModel {
  /// Null if the flags have changed the graph.
  std::shared_ptr<const Model> whole;
  /// For the sizes below.
  Graph graph;
  /// The inputs that were given, in the graph's types.
  NamedTensors given;
  /// The size to run with, for each of the graph's symbols.
  Bindings bindings;
  double import_ms = 0;
};

/// Sets `options.source`, and takes on a saved program's options.
void open_source(Options& options);

/// Sets `options.compile.calibration`, if the flags call for one.
void calibrate_model(Options& options);
/// The same for a source that has the flags' options already.
void calibrate_source(Source& source, const Options& options);

DeclaredInputs declared_inputs(const Options& options);

/// Reads the model and the --input files, settles the shapes, and trims. Runs no pass.
LoadedModel load_model(const Options& options);

/// -O and -p.
void apply_passes(Graph& graph, const Options& options);

/// One for each input of the graph: given, filled or generated.
Tensors make_inputs(const LoadedModel& model, const Options& options);

/// "`ferrule params model.onnx` lists the inputs".
std::string params_hint(const Options& options);

}  // namespace ferrule::cli
