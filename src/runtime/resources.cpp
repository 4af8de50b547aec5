#include "runtime/resources.hpp"

#include <algorithm>
#include <utility>

#include "base/out_of_memory.hpp"

namespace ferrule {
namespace {

int64_t step_count(const Plan& plan) {
  int64_t count = std::ssize(plan.steps);
  for (const Step& step : plan.steps) {
    for (const Plan& body : step.bodies) count += step_count(body);
  }
  return count;
}

}  // namespace

void Place::reserve(Resources& resources, int64_t bytes, int64_t kept) {
  if (!memory_ || bytes > capacity_) {
    // By half at least, so that a rising size seldom moves it.
    int64_t capacity = std::max({bytes, capacity_ + capacity_ / 2, int64_t{1}});
    if (memory_) resources.queue->synchronize();
    std::shared_ptr<void> old = std::move(memory_);
    resources.reserved_bytes -= std::exchange(capacity_, 0);
    if (kept == 0) old.reset();
    try {
      memory_ = resources.device().allocate(capacity);
    } catch (const OutOfMemory&) {
      if (capacity <= bytes) throw;
      memory_ = resources.device().allocate(capacity = bytes);
    }
    resources.reserved_bytes += capacity_ = capacity;
    if (old) {
      resources.queue->copy(memory_.get(), old.get(), kept);
      resources.queue->synchronize();
    }
  }
  borrow(memory_.get());
}

Resources::Resources(const Program& compiled)
    : program(compiled),
      queue(device().create_queue()),
      times(compiled.times()),
      faults_(device().allocate_shared(step_count(compiled.plan()) * int64_t{sizeof(Fault)})) {}

Fault* Resources::watch(const Step& step) {
  watched_.push_back(&step);
  return static_cast<Fault*>(faults_.get()) + (watched_.size() - 1);
}

bool Resources::has_fault() const {
  return std::ranges::any_of(std::span(static_cast<const Fault*>(faults_.get()), watched_.size()),
                             &Fault::raised);
}

void Resources::check_faults() {
  const std::span faults(static_cast<Fault*>(faults_.get()), watched_.size());
  const auto raised = std::ranges::find(faults, 1, &Fault::raised);
  if (raised == faults.end()) return;
  const Fault fault = *raised;
  std::ranges::fill(faults, Fault{});
  fail_in(*watched_[raised - faults.begin()],
          format("index {} is out of range for an axis of size {}", fault.index, fault.extent));
}

SetupTimes& Resources::times_of_bind() {
  if (std::exchange(has_new_inputs, false)) times = program.times();
  return times;
}

std::string blame(const Step& step, std::string_view cause) {
  const std::vector<std::string>& names = step.node_names;
  return ferrule::format("{} {} ({}): {}", names.size() > 1 ? "nodes" : "node", join(names, ", ", quote),
                         step.group, cause);
}

void fail_in(const Step& step, std::string_view cause) { throw RunError(blame(step, cause)); }

}  // namespace ferrule
