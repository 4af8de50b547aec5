#include "runtime/resident_run.hpp"

#include "base/log.hpp"
#include "base/nvtx.hpp"
#include "base/settings.hpp"
#include "plan/memory.hpp"
#include "runtime/trace_run.hpp"

namespace ferrule {

ResidentRun::ResidentRun(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      resources_(*program_),
      frame_(resources_, program_->plan(), true),
      outputs_(signature().outputs.size()),
      trace_level_(integer_setting(Setting::TraceEval).value_or(0)) {}

ResidentRun::~ResidentRun() {
  try {
    finish();
  } catch (const Error& error) {
    log(LogLevel::Debug, "in an abandoned run: {}", error.what());
  }
}

void ResidentRun::set_sizes(const Bindings& sizes) {
  resources_.has_new_inputs = true;
  frame_.enter(sizes);
}

void ResidentRun::upload_input(size_t i, const Tensor& value) {
  Place& place = frame_.input(i);
  place.reserve(resources_, value.bytes());
  queue().upload(place.address(), value.data(), value.bytes());
}

void ResidentRun::write_output_to(size_t i, std::byte* address) {
  const bool is_aligned =
      resources_.device().is_host() || reinterpret_cast<uintptr_t>(address) % MemoryPlan::alignment == 0;
  frame_.output(i).destination = is_aligned ? address : nullptr;
  outputs_[i] = address;
}

void ResidentRun::launch() {
  const NvtxRange range("run");
  if (trace_level_ > 0) {
    trace_run(frame_, resources_, trace_level_);
  } else {
    frame_.run();
  }
  const Plan& plan = program_->plan();
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const std::byte* result = frame_.output_address(i);
    if (result != outputs_[i])
      queue().copy(outputs_[i], result, bytes_of(plan.buffers[plan.outputs[i]], frame_.sizes()));
  }
}

void ResidentRun::finish() {
  queue().synchronize();
  resources_.check_faults();
}

}  // namespace ferrule
