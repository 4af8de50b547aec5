#include "api/calibration/wide_nodes.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "api/calibration/probes.hpp"
#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "passes/match.hpp"
#include "passes/pipeline.hpp"

namespace ferrule {
namespace {

/// Samples do not show the largest value that will ever come.
constexpr double headroom = 2;
/// For one sample. Each is a compile and a run.
constexpr int most_trials = 200;

double tolerance_of(DType narrow) { return narrow == DType::F16 ? 0.01 : 0.04; }

float peak_of(std::span<const float> values) {
  float peak = 0;
  for (const float value : values) peak = std::isfinite(value) ? std::max(peak, std::abs(value)) : peak;
  return peak;
}

/// Whether the RMS of the error is at most that share of the RMS of the finite expected values. Integers and
/// sizes jump at a tie whatever the precision, so they say nothing.
bool is_near(const Tensor& expected, const Tensor& actual, double tolerance) {
  if (!is_float(expected.dtype()) || expected.shape() != actual.shape()) return true;
  const Tensor wanted = expected.cast(DType::F32), found = actual.cast(DType::F32);
  double error = 0, size = 0;
  for (int64_t i = 0; i < wanted.size(); ++i) {
    const double a = wanted.data<float>()[i], b = found.data<float>()[i];
    if (std::isfinite(a)) error += (a - b) * (a - b), size += a * a;
  }
  return error <= tolerance * tolerance * size;
}

}  // namespace

void WideNodeFinder::prepare(const Graph& graph) {
  roundings_.clear(), peaks_.clear(), loaded_.reset();
  graph_ = graph.clone();
  const PassOptions options = {.fast_math = exact_.fast_math()};
  for (const std::string_view pass : pass_names()) {
    if (pass == "narrow") break;
    run_pass(graph_, pass, options);
  }
  roundings_ = roundings_in(graph_, narrow_);
  Probes probes;
  for (const Rounding& rounding : roundings_) {
    for (const Value value : rounding.values) {
      const Value stored = viewed(value);
      if (stored.producer<Constant>() || probes.contains(stored)) continue;
      probes.emplace(stored,
                     [&peak = peaks_[stored]](auto values) { peak = std::max(peak, peak_of(values)); });
    }
  }
  exact_.load(with_probes(graph_, probes));
}

void WideNodeFinder::examine(const Tensors& inputs) {
  Tensors expected = exact_.run(inputs);
  expected.resize(graph_.outputs().size());
  note_overflows();
  if (!is_unsteady_ && !is_accurate(wide(), inputs, expected)) restore_accuracy(inputs, expected);
}

std::set<std::string> WideNodeFinder::report() const {
  Names names = wide();
  log(LogLevel::Info, "Nodes that the samples show cannot do with {}: {}", name_of(narrow_), names.size());
  for (const auto& [name, peak] : overflowing_)
    log(LogLevel::Info, "  {} stays in f32: its values reach {:.3g}", quote(name), peak);
  for (const std::string& name : sensitive_) {
    if (!overflowing_.contains(name))
      log(LogLevel::Info, "  {} stays in f32: its rounding costs the accuracy", quote(name));
  }
  if (is_unsteady_)
    log(LogLevel::Warning,
        "no choice of nodes in f32 makes the outputs accurate in {}; only overflow is prevented",
        name_of(narrow_));
  return names;
}

WideNodeFinder::Names WideNodeFinder::wide() const {
  Names names = sensitive_;
  for (const auto& [name, peak] : overflowing_) names.insert(name);
  return names;
}

void WideNodeFinder::note_overflows() {
  for (const auto& [node, values] : roundings_) {
    float peak = 0;
    for (const Value value : values) peak = std::max(peak, peaks_[viewed(value)]);
    if (peak * headroom <= largest_finite(narrow_)) continue;
    for (const std::string& name : names_in_model(*node))
      overflowing_[name] = std::max(overflowing_[name], peak);
  }
}

bool WideNodeFinder::is_accurate(const Names& wide, const Tensors& inputs, const Tensors& expected) {
  if (loaded_ != wide) narrowed_.load(with_every_rounding(graph_, narrow_, wide));
  loaded_ = wide;
  return std::ranges::equal(expected, narrowed_.run(inputs), [&](const Tensor& a, const Tensor& b) {
    return is_near(a, b, tolerance_of(narrow_));
  });
}

/// Starts with all nodes wide, and narrows ever shorter stretches of them for as long as the outputs bear it.
/// So it may stop at any time, and finds nodes that help only together, which widening one at a time would
/// not.
void WideNodeFinder::restore_accuracy(const Tensors& inputs, const Tensors& expected) {
  const Activity activity("searching for the nodes that cost the accuracy");
  Names kept = wide();
  std::vector<std::string> suspects;
  for (const Rounding& rounding : roundings_) {
    for (const std::string& name : names_in_model(*rounding.node)) {
      if (kept.insert(name).second) suspects.push_back(name);
    }
  }
  is_unsteady_ = !is_accurate(kept, inputs, expected);
  if (is_unsteady_) return;

  using Stretch = std::span<const std::string>;
  std::deque<Stretch> untried;
  const auto split = [&](Stretch stretch) {
    const size_t half = stretch.size() / 2;
    if (half > 0) untried.insert(untried.end(), {stretch.first(half), stretch.subspan(half)});
  };
  split(suspects);
  for (int trial = 0; trial < most_trials && !untried.empty(); ++trial, untried.pop_front()) {
    checkpoint("calibrating");
    Names fewer = kept;
    for (const std::string& name : untried.front()) fewer.erase(name);
    if (is_accurate(fewer, inputs, expected)) {
      kept = std::move(fewer);
    } else {
      split(untried.front());
    }
  }
  for (const std::string& name : suspects) {
    if (kept.contains(name)) sensitive_.insert(name);
  }
}

}  // namespace ferrule
