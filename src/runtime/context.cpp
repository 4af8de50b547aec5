#include "runtime/context.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "base/stopwatch.hpp"
#include "plan/memory.hpp"
#include "runtime/weight_store.hpp"

namespace ferrule {

/// All that depends on the sizes: launches, memory, addresses and the recorded run.
struct Context::Binding {
  struct Call {
    std::vector<void*> inputs, outputs;
    void* workspace = nullptr;
  };

  Binding(const Program& program, Bindings bindings, Queue& queue)
      : plan(program.plan()), sizes(std::move(bindings)), times(program.times()), calls(plan.steps.size()) {
    const Stopwatch whole;
    steps = program.bind(sizes, times);
    allocate(program.target().device());
    const Stopwatch loading;
    fetch_weights(program.weights());
    times.weights = loading.milliseconds();
    replay = queue.record([this, &queue] {
      for (size_t step = 0; step < steps.size(); ++step) issue(step, queue);
    });
    times.bind = whole.milliseconds() - times.weights - times.search;
  }

  void allocate(Device& device) {
    std::vector<Lifetime> lifetimes = lifetimes_of(plan, sizes);
    if (device.is_host()) {
      for (const int input : plan.inputs) lifetimes[input].bytes = 0;
    }
    for (int step = 0; step < std::ssize(steps); ++step) {
      lifetimes.push_back({steps[step].launch ? steps[step].launch->workspace_bytes() : 0, step, step});
    }
    const MemoryPlan memory = plan_memory(lifetimes);
    scratch_bytes = memory.bytes;
    scratch = device.allocate(std::max<int64_t>(memory.bytes, 1));
    for (const int64_t offset : memory.offsets)
      addresses.push_back(static_cast<std::byte*>(scratch.get()) + offset);

    for (size_t step = 0; step < steps.size(); ++step) {
      for (const int buffer : plan.steps[step].inputs) calls[step].inputs.push_back(addresses[buffer]);
      for (const int buffer : plan.steps[step].outputs) calls[step].outputs.push_back(addresses[buffer]);
      calls[step].workspace = addresses[plan.buffers.size() + step];
    }
    fault_memory = device.allocate_shared(static_cast<int64_t>(steps.size() * sizeof(Fault)));
    faults = {static_cast<Fault*>(fault_memory.get()), steps.size()};
    for (size_t step = 0; step < steps.size(); ++step) {
      const Problem& problem = plan.steps[step].problem;
      const auto* region = problem.as<Region>();
      if (region != nullptr ? region->has(Code::Lookup) : problem.as<PlainProblem>() != nullptr)
        indexing_steps.push_back(step);
    }
  }

  void fetch_weights(WeightStore& store) {
    std::vector<WeightStore::Request> requests;
    std::vector<void**> destinations;
    for (size_t step = 0; step < steps.size(); ++step) {
      for (int slot = 0; steps[step].launch && slot < std::ssize(calls[step].inputs); ++slot) {
        const std::optional<Blob>& constant = plan.buffers[plan.steps[step].inputs[slot]].constant;
        if (!constant) continue;
        requests.push_back({*constant, steps[step].launch->packing(slot)});
        destinations.push_back(&calls[step].inputs[slot]);
      }
    }
    for (const int output : plan.outputs) {
      const std::optional<Blob>& constant = plan.buffers[output].constant;
      if (!constant) continue;
      requests.push_back({*constant, std::nullopt});
      destinations.push_back(&addresses[output]);
    }
    const std::vector<void*> fetched = store.fetch(requests);
    for (size_t i = 0; i < fetched.size(); ++i) *destinations[i] = fetched[i];
  }

  /// On the host, steps read the caller's tensors where they are.
  void borrow_inputs(const Tensors& inputs) {
    borrowed = inputs;
    for (size_t i = 0; i < inputs.size(); ++i) addresses[plan.inputs[i]] = inputs[i].data();
    for (size_t step = 0; step < steps.size(); ++step) {
      for (size_t slot = 0; slot < calls[step].inputs.size(); ++slot) {
        const int buffer = plan.steps[step].inputs[slot];
        if (plan.buffers[buffer].role == Buffer::Role::Input) calls[step].inputs[slot] = addresses[buffer];
      }
    }
  }

  Arguments arguments(size_t step) const {
    return {calls[step].inputs, calls[step].outputs, calls[step].workspace, &faults[step]};
  }

  void issue(size_t step, Queue& queue) const {
    if (!steps[step].launch) return;
    try {
      steps[step].launch->issue(queue, arguments(step));
    } catch (const RunError& error) {
      fail_in(step, error.what());
    }
  }

  [[noreturn]] void fail_in(size_t step, std::string_view cause) const {
    const std::vector<std::string>& names = plan.steps[step].node_names;
    fail<RunError>("{} {} ({}): {}", names.size() > 1 ? "nodes" : "node", join(names, ", ", quote),
                   plan.steps[step].group, cause);
  }

  const Plan& plan;
  Bindings sizes;
  SetupTimes times;
  std::vector<BoundStep> steps;
  std::vector<Call> calls;
  /// Of each buffer, then of each step's workspace.
  std::vector<void*> addresses;
  std::shared_ptr<void> scratch, fault_memory;
  int64_t scratch_bytes = 0;
  std::span<Fault> faults;
  /// Those that can raise a fault.
  std::vector<size_t> indexing_steps;
  Tensors borrowed;
  std::function<void()> replay;
};

Context::Context(std::shared_ptr<const Program> program)
    : program_(std::move(program)), queue_(program_->target().device().create_queue()) {}

Context::~Context() = default;

Tensors Context::run(const Tensors& inputs) {
  set_inputs(inputs);
  launch();
  finish();
  return outputs();
}

void Context::set_inputs(const Tensors& inputs) {
  Bindings sizes = program_->signature().bind(inputs);
  if (!binding_ || binding_->sizes != sizes) {
    const ThreadLimit limit(program_->threads());
    queue_->synchronize();
    binding_.reset();
    binding_ = std::make_unique<Binding>(*program_, std::move(sizes), *queue_);
  }
  if (program_->target().device().is_host()) return binding_->borrow_inputs(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    queue_->upload(binding_->addresses[program_->plan().inputs[i]], inputs[i].data(), inputs[i].bytes());
  }
}

void Context::launch() { bound().replay(); }

void Context::finish() {
  queue_->synchronize();
  for (const size_t step : bound().indexing_steps) {
    const Fault fault = bound().faults[step];
    if (fault.raised == 0) continue;
    std::ranges::fill(bound().faults, Fault{});
    bound().fail_in(
        step, ferrule::format("index {} is out of range for an axis of size {}", fault.index, fault.extent));
  }
}

Tensors Context::outputs() {
  Tensors tensors;
  const Plan& plan = program_->plan();
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    const Type& type = plan.signature.outputs[i].type;
    const Tensor& tensor = tensors.emplace_back(type.dtype, evaluate(type.shape, bound().sizes));
    queue_->download(tensor.data(), bound().addresses[plan.outputs[i]], tensor.bytes());
  }
  return tensors;
}

void Context::launch_step(size_t step) {
  const ThreadLimit limit(program_->threads());
  bound().issue(step, *queue_);
}

void Context::walk_steps() {
  for (size_t step = 0; step < steps().size(); ++step) {
    const ThreadLimit limit(program_->threads());
    const Arguments arguments = bound().arguments(step);
    // Keeps the compiler from dropping the walk.
    asm volatile("" : : "r"(&arguments) : "memory");
  }
}

const std::vector<BoundStep>& Context::steps() const { return bound().steps; }

const Bindings& Context::sizes() const { return bound().sizes; }

bool Context::uses_tf32() const {
  return std::ranges::any_of(steps(),
                             [](const BoundStep& step) { return step.launch && step.launch->uses_tf32(); });
}

SetupTimes Context::times() const { return binding_ ? binding_->times : program_->times(); }
int64_t Context::weight_bytes() const { return program_->weights().bytes(); }
int64_t Context::scratch_bytes() const { return bound().scratch_bytes; }

Context::Binding& Context::bound() const {
  FERRULE_ASSERT(binding_ != nullptr);
  return *binding_;
}

}  // namespace ferrule
