#include "api/calibration/calibrate.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "api/calibration/host_runner.hpp"
#include "api/calibration/probes.hpp"
#include "api/calibration/wide_nodes.hpp"
#include "api/model.hpp"
#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"

namespace ferrule {
namespace {

/// The model as it is imported for each sample's own sizes and values. That leaves no branch that they
/// decide, and so no contraction out of sight in one.
class SampleGraphs {
 public:
  explicit SampleGraphs(const Source& source) : source_{source.files, source.format, source.tf} {}

  /// `is_new` is whether the graph differs from that of the call before.
  void with_graph(const std::vector<Declared>& declared, const Tensors& inputs,
                  const std::function<void(const Graph&, bool is_new)>& use) {
    if (!suits_latest(inputs)) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        source_.import.input_shapes[declared[i].name] = type_of(inputs[i]).shape;
        source_.import.input_values[declared[i].name] = inputs[i];
      }
      latest_ = nullptr;
      model_.emplace(source_);
    }
    model_->with_graph(inputs,
                       [&](const Graph& graph) { use(graph, std::exchange(latest_, &graph) != &graph); });
  }

 private:
  bool suits_latest(const Tensors& inputs) const {
    const auto suits = [&](const Declared& input, const Tensor& value) {
      const auto fixed = latest_->fixed_inputs().find(input.name);
      return input.type == type_of(value) &&
             (fixed == latest_->fixed_inputs().end() || value.size() == 0 ||
              std::memcmp(fixed->second.data(), value.data(), value.bytes()) == 0);
    };
    return latest_ != nullptr && std::ranges::equal(model_->inputs(), inputs, suits);
  }

  Source source_;
  std::optional<Model> model_;
  const Graph* latest_ = nullptr;
};

class RangeFinder {
 public:
  explicit RangeFinder(HostRunner runner) : runner_(std::move(runner)) {}

  void prepare(const Graph& graph) {
    Probes probes;
    std::unordered_map<Value, std::shared_ptr<Histogram>> of_value;
    for (const Port& operand : quantizable_operands(graph)) {
      // Contractions that read one value get one range, so that it is quantised once.
      std::shared_ptr<Histogram>&shared = of_value[operand.value], &named = histograms_[operand.name];
      if (!named) named = shared ? shared : std::make_shared<Histogram>();
      if (named == shared) continue;
      shared = named;
      probes.emplace(operand.value, [histogram = named, name = operand.name](std::span<const float> values) {
        if (!histogram->add(values))
          fail("node {} reads an infinity or a NaN, which 8 bits cannot hold", quote(name));
      });
    }
    runner_.load(with_probes(graph, probes));
  }

  void observe(const Tensors& inputs) {
    if (!histograms_.empty()) runner_.run(inputs);
  }

  std::map<std::string, Calibration::Range> ranges(RangeMethod method) const {
    std::map<std::string, Calibration::Range> ranges;
    for (const auto& [name, histogram] : histograms_) ranges[name] = histogram->range(method);
    return ranges;
  }

 private:
  HostRunner runner_;
  std::map<std::string, std::shared_ptr<Histogram>> histograms_;
};

RangeMethod method_for(DType quantized, std::optional<RangeMethod> asked) {
  const RangeMethod method = asked.value_or(RangeMethod::LeastError);
  // A float's rounding error is relative, so a narrower range buys it nothing.
  return method == RangeMethod::LeastError && is_float(quantized) ? RangeMethod::Max : method;
}

void for_each_sample(const Source& source, const std::vector<Sample>& samples,
                     const std::function<void(const Graph&, bool is_new, const Tensors&)>& use) {
  const std::vector<Declared> declared = source.inputs(), settled = source.inputs(source.import);
  Activity activity("calibrating", std::ssize(samples));
  SampleGraphs graphs(source);
  for (const Sample& sample : samples) {
    checkpoint("calibrating");
    try {
      const Tensors inputs = read_sample(sample, declared, settled);
      graphs.with_graph(declared, inputs,
                        [&](const Graph& graph, bool is_new) { use(graph, is_new, inputs); });
    } catch (const InputError& error) {
      fail("{}: {}", sample.name, error.what());
    } catch (const RunError& error) {
      if (dynamic_cast<const OutOfMemory*>(&error) != nullptr) throw;
      fail("{}: {}", sample.name, error.what());
    }
    activity.advance();
  }
}

}  // namespace

void calibrate(Source& source, const CalibrationRequest& request) {
  CompileOptions& options = source.compile;
  const std::optional<DType> quantized = options.low_precision.contractions;
  const bool has_samples = !request.samples.empty();
  if (request.method && !quantized)
    fail("a calibration method is for int8 and fp8, and neither is asked for");
  if (has_samples && !quantized && !options.precision)
    fail("calibration samples are for int8, fp8, fp16 and bf16, and none of them is asked for");
  if (!has_samples && !(quantized && options.calibration.ranges.empty())) {
    if (request.method) fail("the program is calibrated already, and another method needs the samples again");
    return;
  }

  const ThreadLimit limit(options.threads);
  const HostRunner runner(options);
  std::optional<RangeFinder> ranges;
  std::optional<WideNodeFinder> wide;
  if (quantized) ranges.emplace(runner);
  if (options.precision && has_samples) wide.emplace(runner, *options.precision);
  for_each_sample(source, has_samples ? request.samples : std::vector{generated_sample(source)},
                  [&](const Graph& graph, bool is_new, const Tensors& inputs) {
                    if (ranges && is_new) ranges->prepare(graph);
                    if (ranges) ranges->observe(inputs);
                    if (wide && is_new) wide->prepare(graph);
                    if (wide) wide->examine(inputs);
                  });

  if (has_samples) options.calibration = {};
  if (wide) options.calibration.wide = wide->report();
  if (!ranges) return;
  options.calibration.ranges = ranges->ranges(method_for(*quantized, request.method));
  if (options.calibration.ranges.empty()) {
    log(LogLevel::Warning,
        "nothing is quantised: the model has no float product or convolution with constant weights");
  } else if (has_samples) {
    log(LogLevel::Info, "Calibrated {} products and convolutions on {} samples",
        options.calibration.ranges.size(), request.samples.size());
  } else {
    log(LogLevel::Warning,
        "there are no calibration samples, so the ranges come from generated data: good for timing, but not "
        "for results");
  }
}

}  // namespace ferrule
