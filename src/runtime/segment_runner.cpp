#include "runtime/segment_runner.hpp"

#include <algorithm>
#include <utility>

#include "base/parallel.hpp"
#include "base/stopwatch.hpp"
#include "plan/memory.hpp"
#include "runtime/weight_store.hpp"

namespace ferrule {

struct SegmentRunner::Binding {
  struct Call {
    std::vector<void*> inputs, outputs;
    void* workspace = nullptr;
  };

  Bindings sizes;
  std::vector<BoundStep> steps;
  std::vector<Call> calls;
  /// Of each local, then of each step's workspace.
  MemoryPlan memory;
  Ints export_bytes;
  std::function<void()> replay;
  bool has_run = false;
};

SegmentRunner::SegmentRunner(Resources& resources, const Plan& plan, Segment segment, std::span<Place> places,
                             std::span<BoundStep> steps, std::span<Fault* const> faults)
    : resources_(resources),
      plan_(plan),
      segment_(std::move(segment)),
      places_(places),
      steps_(steps),
      faults_(faults) {}

SegmentRunner::~SegmentRunner() = default;

SegmentRunner::Binding SegmentRunner::bind(const Bindings& sizes) const {
  const ThreadLimit limit(resources_.program.threads());
  SetupTimes& times = resources_.times_of_bind();
  const double searched_before = times.search;
  const Stopwatch binding_time;
  Binding binding = {.sizes = sizes,
                     .steps = resources_.program.bind(plan_, segment_.first, segment_.last, sizes, times)};

  std::vector<Lifetime> lifetimes;
  for (const auto [buffer, first, last] : segment_.locals)
    lifetimes.push_back({bytes_of(plan_.buffers[buffer], sizes), first, last});
  for (int step = segment_.first; step < segment_.last; ++step) {
    const auto& launch = binding.steps[step - segment_.first].launch;
    lifetimes.push_back({launch ? launch->workspace_bytes() : 0, step, step});
    binding.calls.push_back({std::vector<void*>(plan_.steps[step].inputs.size()),
                             std::vector<void*>(plan_.steps[step].outputs.size())});
  }
  binding.memory = plan_memory(lifetimes);
  for (const int buffer : segment_.exports)
    binding.export_bytes.push_back(bytes_of(plan_.buffers[buffer], sizes));
  times.bind += binding_time.milliseconds() - (times.search - searched_before);

  const Stopwatch loading;
  fetch_weights(binding);
  times.weights += loading.milliseconds();
  return binding;
}

void SegmentRunner::fetch_weights(Binding& binding) const {
  std::vector<WeightStore::Request> requests;
  std::vector<void**> destinations;
  for (size_t i = 0; i < binding.steps.size(); ++i) {
    const std::vector<int>& inputs = plan_.steps[segment_.first + i].inputs;
    for (int slot = 0; binding.steps[i].launch && slot < std::ssize(inputs); ++slot) {
      const std::optional<Blob>& constant = plan_.buffers[inputs[slot]].constant;
      if (!constant) continue;
      requests.push_back({*constant, binding.steps[i].launch->packing(slot)});
      destinations.push_back(&binding.calls[i].inputs[slot]);
    }
  }
  const std::vector<void*> fetched = resources_.program.weights().fetch(requests);
  for (size_t i = 0; i < fetched.size(); ++i) *destinations[i] = fetched[i];
}

void SegmentRunner::prepare(const Bindings& sizes) {
  if (bindings_.empty() || bindings_.front().sizes != sizes) {
    if (const auto known = std::ranges::find(bindings_, sizes, &Binding::sizes); known != bindings_.end()) {
      bindings_.splice(bindings_.begin(), bindings_, known);
    } else {
      bindings_.push_front(bind(sizes));
    }
    std::ranges::copy(bindings_.front().steps, steps_.begin() + segment_.first);
    if (bindings_.size() > most_bindings) {
      resources_.queue->synchronize();
      bindings_.pop_back();
    }
  }

  Binding& binding = bindings_.front();
  resources_.scratch.reserve(resources_, binding.memory.bytes);
  auto offset = binding.memory.offsets.begin();
  for (const Segment::Local& local : segment_.locals)
    places_[local.buffer].borrow(resources_.scratch.address() + *offset++);
  for (size_t i = 0; i < segment_.exports.size(); ++i)
    places_[segment_.exports[i]].reserve(resources_, binding.export_bytes[i]);

  bool has_moved = false;
  const auto point = [&](void*& pointer, void* address) {
    has_moved |= std::exchange(pointer, address) != address;
  };
  for (size_t i = 0; i < binding.calls.size(); ++i) {
    const Step& step = plan_.steps[segment_.first + i];
    Binding::Call& call = binding.calls[i];
    for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
      if (!plan_.buffers[step.inputs[slot]].constant)
        point(call.inputs[slot], places_[step.inputs[slot]].address());
    }
    for (size_t slot = 0; slot < step.outputs.size(); ++slot)
      point(call.outputs[slot], places_[step.outputs[slot]].address());
    point(call.workspace, resources_.scratch.address() + *offset++);
  }
  // The host's recordings look the addresses up as they run.
  if (has_moved && !resources_.device().is_host()) binding.replay = nullptr, binding.has_run = false;
}

void SegmentRunner::record() {
  Binding& binding = bindings_.front();
  if (binding.replay) return;
  const Stopwatch watch;
  binding.replay = resources_.queue->record([this, &binding] {
    for (int step = segment_.first; step < segment_.last; ++step) issue(binding, step);
  });
  resources_.times_of_bind().bind += watch.milliseconds();
}

void SegmentRunner::launch() {
  Binding& binding = bindings_.front();
  if (std::exchange(binding.has_run, true) || resources_.device().is_host()) record();
  if (binding.replay) return binding.replay();
  for (int step = segment_.first; step < segment_.last; ++step) issue(binding, step);
}

void SegmentRunner::issue(int step) const { issue(bindings_.front(), step); }
Arguments SegmentRunner::arguments(int step) const { return arguments(bindings_.front(), step); }

void SegmentRunner::issue(const Binding& binding, int step) const {
  try {
    const auto& launch = binding.steps[step - segment_.first].launch;
    if (launch) launch->issue(*resources_.queue, arguments(binding, step));
  } catch (const RunError& error) {
    fail_in(plan_.steps[step], error.what());
  }
}

Arguments SegmentRunner::arguments(const Binding& binding, int step) const {
  const Binding::Call& call = binding.calls[step - segment_.first];
  return {call.inputs, call.outputs, call.workspace, faults_[step]};
}

}  // namespace ferrule
