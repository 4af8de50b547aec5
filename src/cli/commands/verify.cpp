#include "base/log.hpp"
#include "cli/commands.hpp"
#include "cli/locate.hpp"
#include "cli/model.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"
#include "cli/verdict.hpp"
#include "ops/evaluate.hpp"
#include "ops/text.hpp"

namespace ferrule::cli {
namespace {

bool verify_whole(const LoadedModel& model, const Tensors& inputs, const Options& options) {
  log(LogLevel::Info, "Compiling ...");
  const Trial trial = run_trial(*open_session(model, inputs, options), model.graph, options);
  log(LogLevel::Info, "Running the reference ...");
  const Verdict verdict = judge(trial, evaluate(model.graph, inputs), options);
  print("Tolerance: {}", verdict.tolerances);
  print_text(verdict.findings);
  return verdict.passed;
}

}  // namespace

bool verify_command(const Options& given) {
  Options options = given;
  LoadedModel model = load_model(options);
  const Tensors inputs = make_inputs(model, options);
  print("{}", settle_target(options.compile));
  settle_graph(model, inputs, options);
  if (options.text) emit_text(print_graph(model.graph), options);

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
