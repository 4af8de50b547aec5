#include <algorithm>

#include "base/log.hpp"
#include "cli/commands.hpp"
#include "cli/listing/show.hpp"
#include "cli/locate.hpp"
#include "cli/model.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"
#include "cli/verdict.hpp"

namespace ferrule::cli {
namespace {

/// Opens the program of -c, and gives `options` its target and precision.
std::shared_ptr<const Model> open_compiled_model(Options& options) {
  Options saved = {.operands = {options.compiled_model},
                   .force_saved = true,
                   .compile = options.compile,
                   .has_group_size = options.has_group_size};
  open_source(saved);
  Source source = *saved.source;
  source.compile = options.compile = saved.compile;
  return std::make_shared<const Model>(std::move(source));
}

void check_ports(const Model& compiled, const Graph& graph, const Options& options) {
  const auto same_names = [](const std::vector<Declared>& saved, const std::vector<Port>& ports) {
    return std::ranges::equal(saved, ports, {}, &Declared::name, &Port::name);
  };
  if (!same_names(compiled.inputs(), graph.inputs()) || !same_names(compiled.outputs(), graph.outputs()))
    fail("--compiled-model: {} has other inputs or outputs than the model", options.compiled_model);
}

bool verify_whole(const LoadedModel& model, const Tensors& inputs, const Options& options) {
  log(LogLevel::Info, "Compiling ...");
  const Trial trial = run_trial(*open_session(model, inputs, options), model.graph, options);
  log(LogLevel::Info, "Running the reference ...");
  const Verdict verdict = judge(trial, reference_outputs(model.graph, inputs, options), options);
  print("Tolerance: {}", verdict.tolerances);
  print_text(verdict.findings);
  return verdict.passed;
}

}  // namespace

bool verify_command(const Options& given) {
  Options options = given;
  const auto compiled = options.compiled_model.empty() ? nullptr : open_compiled_model(options);
  LoadedModel model = load_model(options);
  const Tensors inputs = make_inputs(model, options);
  print("{}", settle_target(options.compile));
  settle_graph(model, inputs, options);
  if (compiled) {
    check_ports(*compiled, model.graph, options);
    model.whole = compiled;
  }
  if (options.text) show_graph(model.graph, options);
  for (size_t i = 0; options.shows_values && i < inputs.size(); ++i)
    print("Input {}: {} = {}", shown(model.graph.inputs()[i].name), describe(inputs[i]),
          elements_text(inputs[i]));

  // A search adds to the check of the whole: parts that pass say nothing of how they are fused together.
  const bool whole_passed = verify_whole(model, inputs, options);
  bool parts_passed = true;
  if (options.per_instruction) {
    parts_passed = verify_each_node(model.graph, inputs, options);
  } else if (options.reduce) {
    parts_passed = verify_each_prefix(model.graph, inputs, options);
  } else if (options.bisect && !whole_passed) {
    parts_passed = verify_by_bisection(model.graph, inputs, options);
  }
  if (!whole_passed && parts_passed) {
    const bool searched = options.per_instruction || options.reduce || options.bisect;
    log(LogLevel::Info, "{}",
        searched ? "No single part fails" : "--bisect finds the node at which the error starts");
  }
  print("{}", whole_passed && parts_passed ? "Ferrule verification passed successfully."
                                           : "Ferrule verification FAILED.");
  return whole_passed && parts_passed;
}

}  // namespace ferrule::cli
