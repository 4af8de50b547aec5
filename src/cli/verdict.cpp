#include "cli/verdict.hpp"

#include <algorithm>
#include <cmath>

#include "base/activity.hpp"
#include "base/settings.hpp"
#include "cli/compare.hpp"
#include "cli/graph_edits.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"
#include "ops/evaluate.hpp"
#include "ops/quantization.hpp"

namespace ferrule::cli {
namespace {

struct Bounds {
  double rms = 0;
  std::optional<ElementTolerance> element;
};

bool judge_argmax(const std::string& name, const Tensor& expected, const Tensor& actual,
                  std::string& findings) {
  // As in NumPy, a NaN is the largest.
  const auto largest_at = [](const Tensor& tensor) {
    const std::vector<double> values = tensor.to_reals();
    const auto nan = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
    return (nan != values.end() ? nan : std::ranges::max_element(values)) - values.begin();
  };
  const int64_t wanted = largest_at(expected), found = largest_at(actual);
  findings += format("{}: {}: {}, largest at {}, and in the reference at {}\n",
                     found == wanted ? "Passed" : "FAILED", shown(name), describe(actual), found, wanted);
  return found == wanted;
}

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
  const LowPrecision& low = options.compile.low_precision;
  for (const std::optional<DType> asked : {options.compile.precision, low.contractions, low.weights})
    consider(asked.value_or(DType::F32), "the flags ask for it");
  for (const Node* node : graph.sorted()) {
    // The reference quantises as the model does. But a computed value near a tie may round the other way,
    // and that moves more values in each later layer.
    for (const Type& type : node->types()) {
      if (bit_width(type.dtype) > 8) consider(type.dtype, "the model uses it");
    }
    if (node->is<Quantize>() && !node->input(0).node().inputs().empty())
      consider(DType::I8, "the model rounds what it computes");
    if (options.compile.fast_math && node->is<Dequantize>() && node->attrs<Dequantize>().coarse)
      consider(DType::I8, "the model's accuracy_level allows it, which --disable-fast-math forbids");
  }
  // TF32 has the ten fraction bits of f16.
  if (session.context.uses_tf32())
    consider(DType::F16, "the run used TF32, which --disable-fast-math forbids");
  return trial;
}

Tensors reference_outputs(const Graph& graph, const Tensors& inputs, const Options& options) {
  const Activity activity("running the reference");
  return options.reference_in_double ? evaluate(in_double(graph), inputs) : evaluate(graph, inputs);
}

Verdict judge(const Trial& trial, const Tensors& expected, const Options& options) {
  const double standard = verify_tolerance(trial.coarsest);
  Bounds bounds = {.rms = options.rms_tol.value_or(standard)};
  Verdict verdict = {.tolerances = format("rms {:g}", bounds.rms)};
  if (options.atol || options.rtol || is_enabled(Setting::VerifyAllclose)) {
    bounds.element = {options.atol.value_or(standard), options.rtol.value_or(standard)};
    verdict.tolerances += format(", atol {:g}, rtol {:g}", bounds.element->atol, bounds.element->rtol);
  }
  if (!trial.cause.empty()) {
    verdict.tolerances +=
        format(" (the default is that of {}, since {})", name_of(trial.coarsest), trial.cause);
  }
  if (options.compares_argmax) verdict.tolerances = "any error that leaves the largest element in its place";
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string& name = trial.output_names[i];
    const Tensor& actual = trial.outputs[i];
    const bool passed = options.compares_argmax && actual.shape() == expected[i].shape()
                            ? judge_argmax(name, expected[i], actual, verdict.findings)
                            : judge_output(name, expected[i], actual, bounds, verdict.findings);
    verdict.passed = verdict.passed && passed;
    constexpr int64_t too_many_to_show = 32;
    if (options.shows_values ||
        (!passed && (actual.size() < too_many_to_show || is_enabled(Setting::VerifyDumpDiff))))
      verdict.findings +=
          format("  Reference: {}\n  Target: {}\n", elements_text(expected[i]), elements_text(actual));
  }
  return verdict;
}

}  // namespace ferrule::cli
