#include "runtime/context.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/nvtx.hpp"
#include "base/parallel.hpp"
#include "base/settings.hpp"
#include "plan/memory.hpp"
#include "runtime/frame.hpp"
#include "runtime/trace_run.hpp"
#include "runtime/weight_store.hpp"

namespace ferrule {
namespace {

void run_frame(Frame& frame, Resources& resources, int64_t trace_level) {
  const NvtxRange range("run");
  if (trace_level > 0) return trace_run(frame, resources, trace_level);
  frame.run();
}

}  // namespace

Context::Context(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      resources_(std::make_unique<Resources>(*program_)),
      frame_(std::make_unique<Frame>(*resources_, program_->plan(), true)),
      is_host_(resources_->device().is_host()),
      has_control_(program_->plan().has_control()),
      output_shapes_(program_->signature().outputs.size()),
      trace_level_(integer_setting(Setting::TraceEval).value_or(0)) {}

Context::~Context() { abandon(); }

Queue& Context::queue() const { return *resources_->queue; }

Tensors Context::run(const Tensors& inputs) {
  set_inputs(inputs);
  launch();
  finish();
  return outputs();
}

void Context::set_inputs(const Tensors& inputs) {
  const Bindings sizes = program_->signature().bind(inputs);
  enter(sizes);
  if (is_host_) borrowed_ = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Place& place = frame_->input(i);
    if (is_host_) {
      place.borrow(inputs[i].data());
    } else {
      place.reserve(*resources_, inputs[i].bytes());
      resources_->queue->upload(place.address(), inputs[i].data(), inputs[i].bytes());
    }
  }
  if (writes_over_namesakes_) place_outputs_over_namesakes();
  frame_->prepare_first_segment();
  has_inputs_ = true;
}

void Context::place_outputs_over_namesakes() {
  const Signature& signature = program_->signature();
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    const auto input =
        std::ranges::find(signature.inputs, signature.outputs[i].name, &Signature::Entry::name);
    if (input != signature.inputs.end() && input->type == signature.outputs[i].type)
      frame_->output(i).destination = frame_->input(input - signature.inputs.begin()).address();
  }
}

void Context::enter(const Bindings& sizes) {
  has_inputs_ = false;
  borrowed_.clear();
  input_shapes_.reset();
  resources_->has_new_inputs = true;
  for (size_t i = 0; i < output_shapes_.size(); ++i) frame_->output(i).destination = nullptr;
  frame_->enter(sizes);
}

void Context::launch() { run_frame(ready(), *resources_, trace_level_); }

void Context::finish() {
  resources_->queue->synchronize();
  resources_->check_faults();
}

void Context::abandon() {
  try {
    finish();
  } catch (const Error& error) {
    log(LogLevel::Debug, "in an abandoned run: {}", error.what());
  }
}

Tensors Context::outputs() {
  Tensors tensors;
  const std::vector<Signature::Entry>& outputs = program_->signature().outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& tensor = tensors.emplace_back(outputs[i].type.dtype, ready().output_shape(i));
    resources_->queue->download(tensor.data(), ready().output_address(i), tensor.bytes());
  }
  return tensors;
}

bool Context::has_sizes_of(std::span<const Borrowed> inputs) const {
  if (!input_shapes_ || input_shapes_->size() != inputs.size()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype != program_->signature().inputs[i].type.dtype) return false;
    if (!std::ranges::equal(inputs[i].shape, (*input_shapes_)[i])) return false;
  }
  return true;
}

void Context::set_sizes(std::span<const Borrowed> inputs) {
  if (has_sizes_of(inputs) && program_->signature().fixed_inputs.empty()) return;
  Tensors tensors;
  std::vector<Shape> shapes;
  for (const Borrowed& input : inputs) shapes.push_back(tensors.emplace_back(input.tensor()).shape());
  enter(program_->signature().bind(tensors));
  if (!has_control_) note_output_shapes();
  input_shapes_ = std::move(shapes);
}

bool Context::is_settled_for(std::span<const Borrowed> inputs) const {
  return !has_control_ && program_->signature().fixed_inputs.empty() && has_sizes_of(inputs);
}

void Context::note_output_shapes() {
  for (size_t i = 0; i < output_shapes_.size(); ++i) output_shapes_[i] = frame_->output_shape(i);
}

void Context::prepare() { frame_->segment_at(0).prepare(frame_->sizes()); }

bool Context::is_on_device(const Borrowed& tensor) const { return tensor.is_on_host == is_host_; }

bool Context::steps_can_use(const Borrowed& tensor) const {
  const bool is_aligned = is_host_ || reinterpret_cast<uintptr_t>(tensor.data) % MemoryPlan::alignment == 0;
  return is_on_device(tensor) && is_aligned && tensor.bytes > 0;
}

bool Context::is_better_in_place(std::span<const Borrowed> inputs, std::span<const Borrowed> outputs) {
  // A GPU copies this much in the time that the host takes to issue a step with no recording.
  constexpr int64_t bytes_per_step = 4 << 20;
  uint64_t key = 0;
  int64_t bytes = 0;
  for (const std::span<const Borrowed> tensors : {inputs, outputs}) {
    for (const Borrowed& tensor : tensors) {
      const bool is_usable = steps_can_use(tensor);
      key = (key ^ (is_usable ? reinterpret_cast<uintptr_t>(tensor.data) : 0)) * 0x100000001b3 + tensor.bytes;
      if (is_usable) bytes += tensor.bytes;
    }
  }
  return bytes > 0 && (bytes >= bytes_per_step * std::ssize(program_->plan().steps) || history_.meet(key));
}

void Context::launch(std::span<const Borrowed> inputs, std::span<const Borrowed> outputs) {
  FERRULE_ASSERT(input_shapes_.has_value());
  const bool is_in_place = is_host_ || is_better_in_place(inputs, outputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Borrowed& input = inputs[i];
    Place& place = frame_->input(i);
    const auto overwrites_it = [&](const Borrowed& output) { return output.overlaps(input); };
    if (is_in_place && steps_can_use(input) && std::ranges::none_of(outputs, overwrites_it)) {
      place.borrow(input.data);
      continue;
    }
    place.reserve(*resources_, input.bytes);
    if (is_on_device(input)) {
      queue().copy(place.address(), input.data, input.bytes);
    } else {
      queue().upload(place.address(), input.data, input.bytes);
    }
  }
  for (size_t i = 0; i < outputs.size() && !has_control_; ++i)
    frame_->output(i).destination = is_in_place && steps_can_use(outputs[i]) ? outputs[i].data : nullptr;
  run_frame(*frame_, *resources_, trace_level_);
  if (has_control_) note_output_shapes();
}

void Context::deliver(size_t i, const Borrowed& output) {
  const std::byte* result = frame_->output_address(i);
  if (!is_on_device(output)) return queue().download(output.data, result, output.bytes);
  if (result != output.data) queue().copy(output.data, result, output.bytes);
}

bool Context::has_fault() const { return resources_->has_fault(); }

void Context::launch_step(size_t step) { ready().run_step(static_cast<int>(step)); }

void Context::walk_steps() {
  for (int step = 0; step < std::ssize(steps()); ++step) {
    if (!steps()[step].launch) continue;
    const ThreadLimit limit(program_->threads());
    const Arguments arguments = ready().segment_at(step).arguments(step);
    // Keeps the compiler from dropping the walk.
    asm volatile("" : : "r"(&arguments) : "memory");
  }
}

int64_t Context::count_kernels(size_t step) {
  const auto& launch = steps()[step].launch;
  if (!launch || !launch->is_recordable()) return launch ? 1 : 0;
  const int at = static_cast<int>(step);
  return resources_->queue->count_kernels([&] { ready().segment_at(at).issue(at); }).value_or(1);
}

const std::vector<BoundStep>& Context::steps() const { return ready().steps(); }
const Bindings& Context::sizes() const { return ready().sizes(); }
bool Context::uses_tf32() const { return ready().uses_tf32(); }
SetupTimes Context::times() const { return resources_->times; }
int64_t Context::weight_bytes() const { return program_->weights().bytes(); }
int64_t Context::scratch_bytes() const { return resources_->reserved_bytes; }

Frame& Context::ready() const {
  FERRULE_ASSERT(has_inputs_);
  return *frame_;
}

}  // namespace ferrule
