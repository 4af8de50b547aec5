#include "cli/verdict.hpp"

#include "cli/compare.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"

namespace ferrule::cli {
namespace {

struct Bounds {
  double rms = 0;
  std::optional<ElementTolerance> element;
};

bool judge_output(const std::string& name, const Tensor& expected, const Tensor& actual, const Bounds& bounds,
                  std::string& findings) {
  if (actual.shape() != expected.shape()) {
    findings += format("FAILED: {}: {}, but the reference gives {}\n", shown(name), describe(actual),
                       describe(expected));
    return false;
  }
  const Difference difference = compare(expected, actual, bounds.element);
  const bool passed = difference.rms <= bounds.rms && difference.mismatches.count == 0;
  findings += format("{}: {}: {}, RMS Error: {:g}, Max diff: {:g}\n", passed ? "Passed" : "FAILED",
                     shown(name), describe(actual), difference.rms, difference.largest);
  const auto remark = [&](const Tally& places, std::string_view what) {
    if (places.count == 0) return;
    findings += format("  {} of {} elements {}: {}\n", places.count, expected.size(), what,
                       describe_place(expected, actual, places.first));
  };
  if (difference.rms > bounds.rms) {
    findings += format("  Largest mismatch {}\n", describe_place(expected, actual, difference.largest_at));
  }
  remark(difference.not_finite, "differ and are not finite");
  if (bounds.element) remark(difference.mismatches, "are beyond --atol and --rtol");
  remark(difference.equally_not_finite, "are NaN or infinite in the reference too");
  if (difference.all_zero && actual.size() > 0) findings += "  All elements are zero\n";
  return passed;
}

}  // namespace

Trial run_trial(const Graph& graph, const Tensors& inputs, const Options& options) {
  Session session(graph.clone(), inputs, options);
  return run_trial(session, graph, options);
}

Trial run_trial(Session& session, const Graph& graph, const Options& options) {
  Trial trial = {.outputs = session.run()};
  for (const Port& output : graph.outputs()) trial.output_names.push_back(output.name);
  const auto consider = [&](DType dtype, std::string_view cause) {
    if (verify_tolerance(dtype) <= verify_tolerance(trial.coarsest)) return;
    trial.coarsest = dtype;
    trial.cause = cause;
  };
  consider(options.compile.precision.value_or(DType::F32), "the flags ask for it");
  for (const Node* node : graph.sorted()) {
    for (const Type& type : node->types()) consider(type.dtype, "the model uses it");
  }
  // TF32 has the ten fraction bits of f16.
  if (session.context.uses_tf32())
    consider(DType::F16, "the run used TF32, which --disable-fast-math forbids");
  return trial;
}

Verdict judge(const Trial& trial, const Tensors& expected, const Options& options) {
  const double standard = verify_tolerance(trial.coarsest);
  Bounds bounds = {.rms = options.rms_tol.value_or(standard)};
  Verdict verdict = {.tolerances = format("rms {:g}", bounds.rms)};
  if (options.atol || options.rtol) {
    bounds.element = {options.atol.value_or(standard), options.rtol.value_or(standard)};
    verdict.tolerances += format(", atol {:g}, rtol {:g}", bounds.element->atol, bounds.element->rtol);
  }
  if (!trial.cause.empty()) {
    verdict.tolerances +=
        format(" (the default is that of {}, since {})", name_of(trial.coarsest), trial.cause);
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!judge_output(trial.output_names[i], expected[i], trial.outputs[i], bounds, verdict.findings))
      verdict.passed = false;
  }
  return verdict;
}

}  // namespace ferrule::cli
