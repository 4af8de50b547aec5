#include "runtime/context.hpp"

#include "base/parallel.hpp"
#include "runtime/frame.hpp"
#include "runtime/weight_store.hpp"

namespace ferrule {

Context::Context(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      resources_(std::make_unique<Resources>(*program_)),
      frame_(std::make_unique<Frame>(*resources_, program_->plan(), true)) {}

Context::~Context() = default;

Tensors Context::run(const Tensors& inputs) {
  set_inputs(inputs);
  launch();
  finish();
  return outputs();
}

void Context::set_inputs(const Tensors& inputs) {
  const Bindings sizes = program_->signature().bind(inputs);
  has_inputs_ = false;
  resources_->has_new_inputs = true;
  frame_->enter(sizes);
  const bool borrows = resources_->device().is_host();
  if (borrows) borrowed_ = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Place& place = frame_->input(i);
    if (borrows) {
      place.borrow(inputs[i].data());
    } else {
      place.reserve(*resources_, inputs[i].bytes());
      resources_->queue->upload(place.address(), inputs[i].data(), inputs[i].bytes());
    }
  }
  frame_->prepare_first_segment();
  has_inputs_ = true;
}

void Context::launch() { ready().run(); }

void Context::finish() {
  resources_->queue->synchronize();
  resources_->check_faults();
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
