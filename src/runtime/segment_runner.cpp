#include "runtime/segment_runner.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/parallel.hpp"
#include "base/stopwatch.hpp"
#include "plan/memory.hpp"
#include "plan/waves.hpp"
#include "runtime/weight_store.hpp"

namespace ferrule {

struct SegmentRunner::Binding {
  struct Call {
    std::vector<void*> inputs, outputs;
    void* workspace = nullptr;
    Overlap overlap = Overlap::None;
  };
  struct Recording {
    std::vector<void*> addresses;
    /// Recorded stretches, and between them the steps that cannot be.
    std::vector<std::function<void()>> parts = {};
    bool has_run = false;
  };

  Bindings sizes;
  std::vector<BoundStep> steps;
  std::vector<Call> calls;
  /// Of each local, then of each step's workspace.
  MemoryPlan memory;
  Ints export_bytes;
  /// Those from which `calls` were last worked out.
  std::vector<void*> addresses;
  /// The latest first.
  std::list<Recording> recordings;
};

SegmentRunner::SegmentRunner(Resources& resources, const Plan& plan, Segment segment, std::span<Place> places,
                             std::span<BoundStep> steps, std::span<Fault* const> faults)
    : resources_(resources),
      plan_(plan),
      segment_(std::move(segment)),
      places_(places),
      steps_(steps),
      faults_(faults) {
  const auto convolves = [](const Step& step) { return conv_in(step.problem) || pair_in(step.problem); };
  const bool is_light = resources.device().is_host() && std::ranges::none_of(plan.steps, convolves);
  kept_bindings_ = is_light ? most_light_bindings : most_bindings;
  std::set<int> ports;
  for (const Step& step : std::span(plan.steps).subspan(segment_.first, segment_.last - segment_.first)) {
    ports.insert(step.inputs.begin(), step.inputs.end());
    ports.insert(step.outputs.begin(), step.outputs.end());
  }
  for (size_t i = 0; i < segment_.locals.size(); ++i) {
    const int buffer = segment_.locals[i].buffer;
    if (plan.buffers[buffer].role == Buffer::Role::Output) {
      results_.push_back(i);
    } else {
      ports.erase(buffer);
    }
  }
  std::ranges::copy_if(ports, std::back_inserter(ports_),
                       [&](int port) { return !plan.buffers[port].constant; });
}

SegmentRunner::~SegmentRunner() = default;

SegmentRunner::Binding SegmentRunner::bind(const Bindings& sizes) const {
  const ThreadLimit limit(resources_.program.threads());
  const Activity activity("binding");
  SetupTimes& times = resources_.times_of_bind();
  const double searched_before = times.search;
  const Stopwatch binding_time;
  Binding binding = {.sizes = sizes,
                     .steps = resources_.program.bind(plan_, segment_.first, segment_.last, sizes, times)};

  std::vector<Lifetime> lifetimes;
  const auto reserve = [&](int64_t bytes, int first, int last) {
    lifetimes.push_back({bytes, start_of_wave(plan_, first), end_of_wave(plan_, last)});
  };
  for (const auto [buffer, first, last] : segment_.locals)
    reserve(bytes_of(plan_.buffers[buffer], sizes), first, last);
  for (int step = segment_.first; step < segment_.last; ++step) {
    const auto& launch = binding.steps[step - segment_.first].launch;
    reserve(launch ? launch->workspace_bytes() : 0, step, step);
    binding.calls.push_back({std::vector<void*>(plan_.steps[step].inputs.size()),
                             std::vector<void*>(plan_.steps[step].outputs.size())});
  }
  binding.memory = plan_memory(lifetimes);
  choose_overlaps(binding);
  for (const int buffer : segment_.exports)
    binding.export_bytes.push_back(bytes_of(plan_.buffers[buffer], sizes));
  times.bind += binding_time.milliseconds() - (times.search - searched_before);

  const Stopwatch loading;
  fetch_weights(binding);
  times.weights += loading.milliseconds();
  return binding;
}

void SegmentRunner::choose_overlaps(Binding& binding) const {
  Binding::Call* leader = nullptr;
  for (size_t i = 0; i < binding.steps.size(); ++i) {
    if (!plan_.steps[segment_.first + i].joins_wave) leader = nullptr;
    const auto& launch = binding.steps[i].launch;
    if (!launch) continue;
    if (!launch->can_overlap()) {
      leader = nullptr;
    } else if (leader == nullptr) {
      leader = &binding.calls[i];
    } else {
      leader->overlap = Overlap::Leads;
      binding.calls[i].overlap = Overlap::Follows;
    }
  }
}

void SegmentRunner::fetch_weights(Binding& binding) const {
  const Activity activity("loading weights");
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

void SegmentRunner::select_binding(const Bindings& sizes) {
  if (!bindings_.empty() && bindings_.front().sizes == sizes) return;
  if (const auto known = std::ranges::find(bindings_, sizes, &Binding::sizes); known != bindings_.end()) {
    bindings_.splice(bindings_.begin(), bindings_, known);
  } else {
    bindings_.push_front(bind(sizes));
  }
  std::ranges::copy(bindings_.front().steps, steps_.begin() + segment_.first);
  if (bindings_.size() > kept_bindings_) {
    resources_.queue->synchronize();
    bindings_.pop_back();
  }
}

void SegmentRunner::prepare(const Bindings& sizes) {
  select_binding(sizes);
  Binding& binding = bindings_.front();
  resources_.scratch.reserve(resources_, binding.memory.bytes);
  std::byte* const scratch = resources_.scratch.address();
  for (const size_t i : results_) {
    Place& place = places_[segment_.locals[i].buffer];
    place.borrow(place.destination != nullptr ? place.destination : scratch + binding.memory.offsets[i]);
  }
  for (size_t i = 0; i < segment_.exports.size(); ++i)
    places_[segment_.exports[i]].reserve(resources_, binding.export_bytes[i]);

  addresses_.assign(1, scratch);
  for (const int port : ports_) addresses_.push_back(places_[port].address());
  if (addresses_ == binding.addresses) return;
  point_calls(binding);
  select_recording(binding);
  binding.addresses = addresses_;
}

void SegmentRunner::point_calls(Binding& binding) {
  std::byte* const scratch = resources_.scratch.address();
  auto offset = binding.memory.offsets.begin();
  for (const Segment::Local& local : segment_.locals) {
    Place& place = places_[local.buffer];
    place.borrow(place.destination != nullptr ? place.destination : scratch + *offset);
    ++offset;
  }
  for (size_t i = 0; i < binding.calls.size(); ++i) {
    const Step& step = plan_.steps[segment_.first + i];
    Binding::Call& call = binding.calls[i];
    for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
      if (!plan_.buffers[step.inputs[slot]].constant)
        call.inputs[slot] = places_[step.inputs[slot]].address();
    }
    for (size_t slot = 0; slot < step.outputs.size(); ++slot)
      call.outputs[slot] = places_[step.outputs[slot]].address();
    call.workspace = scratch + *offset++;
  }
}

void SegmentRunner::select_recording(Binding& binding) const {
  std::list<Binding::Recording>& recordings = binding.recordings;
  // The host's recordings look the addresses up as they run.
  if (!recordings.empty() && resources_.device().is_host()) return;
  const auto known = std::ranges::find(recordings, addresses_, &Binding::Recording::addresses);
  if (known != recordings.end()) return recordings.splice(recordings.begin(), recordings, known);
  if (recordings.size() == most_recordings) recordings.pop_back();
  recordings.push_front({addresses_});
}

void SegmentRunner::record() {
  const Binding& binding = bindings_.front();
  Binding::Recording& recording = bindings_.front().recordings.front();
  if (!recording.parts.empty()) return;
  const Stopwatch watch;
  const auto is_recordable = [&](int step) {
    const auto& launch = binding.steps[step - segment_.first].launch;
    return resources_.device().is_host() || !launch || launch->is_recordable();
  };
  std::vector<std::function<void()>> parts;
  for (int first = segment_.first, last = first; first < segment_.last; first = last) {
    while (last < segment_.last && is_recordable(last) == is_recordable(first)) ++last;
    std::function<void()> part = [this, &binding, first, last] { issue(binding, first, last); };
    parts.push_back(is_recordable(first) ? resources_.queue->record(std::move(part)) : std::move(part));
  }
  recording.parts = std::move(parts);
  resources_.times_of_bind().bind += watch.milliseconds();
}

void SegmentRunner::launch() {
  Binding& binding = bindings_.front();
  Binding::Recording& recording = binding.recordings.front();
  if (std::exchange(recording.has_run, true) || resources_.device().is_host()) {
    try {
      record();
    } catch (const RunError& error) {
      // Another thread spoils a recording by waiting for the whole device. A fault of ours will recur below.
      log(LogLevel::Warning, "a run could not be recorded, and is issued step by step: {}", error.what());
    }
  }
  if (recording.parts.empty()) return issue(binding, segment_.first, segment_.last);
  for (const auto& part : recording.parts) part();
}

void SegmentRunner::issue(int step) const { issue(bindings_.front(), step, Overlap::None); }
Arguments SegmentRunner::arguments(int step) const { return arguments(bindings_.front(), step); }

void SegmentRunner::issue(const Binding& binding, int step, Overlap overlap) const {
  try {
    const auto& launch = binding.steps[step - segment_.first].launch;
    Arguments given = arguments(binding, step);
    given.overlap = overlap;
    if (launch) launch->issue(*resources_.queue, given);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(blame(plan_.steps[step], error.what()));
  } catch (const RunError& error) {
    fail_in(plan_.steps[step], error.what());
  }
}

void SegmentRunner::issue(const Binding& binding, int first, int last) const {
  for (int step = first; step < last; ++step)
    issue(binding, step, binding.calls[step - segment_.first].overlap);
}

Arguments SegmentRunner::arguments(const Binding& binding, int step) const {
  const Binding::Call& call = binding.calls[step - segment_.first];
  return {call.inputs, call.outputs, call.workspace, faults_[step]};
}

}  // namespace ferrule
