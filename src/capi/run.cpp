// One run: from the caller's tensors to ones that a context can use, and back.
#include "base/out_of_memory.hpp"
#include "capi/copy.hpp"
#include "capi/program.hpp"
#include "capi/status.hpp"

namespace ferrule::capi {
namespace {

bool is_blank(const ferrule_tensor& tensor) { return tensor.dtype == FERRULE_NONE; }

void finish_earlier_runs(Context& context) {
  try {
    context.finish();
  } catch (const RunError& error) {
    fail<RunError>("in an earlier asynchronous run: {}", error.what());
  }
}

class Run {
 public:
  Run(ferrule_program& program, std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
      CallersStream stream)
      : program_(program),
        device_(program.target->device()),
        given_inputs_(inputs),
        given_outputs_(outputs),
        stream_(stream.value_or(nullptr)),
        is_on_gpu_(!device_.is_host()),
        queued_in_(is_on_gpu_ ? stream : std::nullopt),
        lane_(program.lanes.take(queued_in_)) {}

  ~Run() {
    lane_->input_copies.clear();
    lane_->fresh_outputs.clear();
  }

  void execute() {
    if (given_inputs_.size() != program_.inputs.size() || given_outputs_.size() != program_.outputs.size()) {
      fail("the model has {} inputs and {} outputs, but was given {} and {}", program_.inputs.size(),
           program_.outputs.size(), given_inputs_.size(), given_outputs_.size());
    }
    try {
      take_inputs();
      choose_program_and_run();
      hand_over_outputs();
    } catch (const OutOfMemory&) {
      // All of it can be made again, and the caller will want the room.
      lane_->contexts.clear();
      program_.stock->clear();
      throw;
    }
  }

 private:
  static auto about(const char* side, const Ports& ports, size_t i, const auto& work) {
    try {
      return work();
    } catch (const InputError& error) {
      fail("{} {}: {}", side, quote(ports.find(i)->name), error.what());
    }
  }

  TensorView checked_view(const ferrule_tensor& tensor) {
    const TensorView view = view_of(tensor);
    if (is_on_gpu_) check_on_gpu(view, device_);
    uses_gpu_memory_ |= !view.is_on_host;
    return view;
  }

  bool suits_context(const TensorView& view) const {
    return view.is_dense() && view.is_aligned() && (view.is_on_host || is_on_gpu_);
  }

  /// Dense, and where a context can reach it.
  OwnedTensor stand_in(DType dtype, std::span<const int64_t> shape, bool is_on_host) const {
    return program_.stock->allocate(
        dtype, shape, is_on_gpu_ && !is_on_host ? FERRULE_MEMORY_GPU : FERRULE_MEMORY_HOST, stream_);
  }

  void take_inputs() {
    lane_->inputs.clear();
    for (size_t i = 0; i < given_inputs_.size(); ++i) {
      TensorView view = about("input", program_.inputs, i, [&] { return checked_view(given_inputs_[i]); });
      if (!suits_context(view)) {
        const TensorView dense =
            lane_->input_copies.emplace_back(stand_in(view.dtype, view.shape, view.is_on_host)).view();
        copy(dense, view, stream_, Wait::No);
        view = dense;
      }
      lane_->inputs.push_back(view);
    }
  }

  /// For an input whose value the host must know.
  const Borrowed& move_to_host(size_t i) {
    Borrowed& input = lane_->inputs[i];
    if (input.is_on_host) return input;
    const TensorView moved =
        lane_->input_copies.emplace_back(stand_in(input.dtype, input.shape, true)).view();
    copy(moved, {input}, stream_, Wait::No);
    return input = moved;
  }

  void choose_program_and_run() {
    if (!lane_->contexts.empty()) {
      Context& latest = lane_->contexts.front();
      if (program_.model.is_one_program() || latest.is_settled_for(lane_->inputs)) return run_in(latest);
    }
    Tensors inputs;
    for (const Borrowed& input : lane_->inputs) inputs.push_back(input.tensor());
    program_.model.with_program(
        inputs, [&](const std::shared_ptr<const Program>& chosen) { run_in(lane_->context_for(chosen)); },
        [&](size_t i) { return move_to_host(i).tensor().copy(); });
  }

  void run_in(Context& context) {
    if (is_on_gpu_ && context.has_fault()) finish_earlier_runs(context);
    const Signature& signature = context.program().signature();
    for (size_t i = 0; i < signature.inputs.size() && !signature.fixed_inputs.empty(); ++i) {
      if (signature.fixed_inputs.contains(signature.inputs[i].name)) move_to_host(i);
    }
    context.set_sizes(lane_->inputs);
    take_outputs();
    if (!context.has_control()) place_outputs(context);

    Queue& queue = context.queue();
    if (is_on_gpu_ && !queued_in_ && uses_gpu_memory_) device_.order_streams(nullptr, queue.stream());
    const Attachment attachment(queue, queued_in_);
    try {
      context.launch(lane_->inputs, lane_->outputs);
      if (context.has_control()) place_outputs(context);
      for (size_t i = 0; i < given_outputs_.size(); ++i) context.deliver(i, lane_->outputs[i]);
    } catch (...) {
      // The caller may now free its tensors.
      context.abandon();
      throw;
    }
    if (!queued_in_ || std::ranges::any_of(lane_->outputs, &Borrowed::is_on_host)) context.finish();
  }

  /// Lists those of the caller's outputs that a context can write, with an empty one for each other.
  void take_outputs() {
    std::vector<Borrowed>& outputs = lane_->outputs;
    outputs.assign(given_outputs_.size(), {});
    for (size_t i = 0; i < outputs.size(); ++i) {
      about("output", program_.outputs, i, [&] {
        if (is_blank(given_outputs_[i])) {
          uses_gpu_memory_ |= !is_on_host(given_outputs_[i]);
          return;
        }
        const TensorView view = checked_view(given_outputs_[i]);
        check_writable(view);
        if (!suits_context(view)) return;
        for (size_t other = 0; other < i; ++other) {
          if (view.overlaps(outputs[other]))
            fail("it overlaps output {}", quote(program_.outputs.find(other)->name));
        }
        outputs[i] = view;
      });
    }
  }

  /// Checks them against the shapes of the results, and allocates the others.
  void place_outputs(const Context& context) {
    lane_->fresh_outputs.clear();
    for (size_t i = 0; i < given_outputs_.size(); ++i) {
      const ferrule_tensor& given = given_outputs_[i];
      const auto& [name, type] = context.program().signature().outputs[i];
      const Shape& shape = context.output_shape(i);
      OwnedTensor& fresh = lane_->fresh_outputs.emplace_back();
      if (is_blank(given)) {
        const bool is_out_of_reach = given.memory == FERRULE_MEMORY_GPU && !is_on_gpu_;
        fresh = program_.stock->allocate(type.dtype, shape,
                                         is_out_of_reach ? FERRULE_MEMORY_HOST : given.memory, stream_);
      } else if (const TensorView view = view_of(given);
                 view.dtype != type.dtype || !std::ranges::equal(view.shape, shape)) {
        fail("output {} is {} but was given {}", quote(name), describe(type.dtype, shape),
             describe(view.dtype, view.shape));
      } else if (!suits_context(view)) {
        fresh = stand_in(type.dtype, shape, view.is_on_host);
      }
      if (fresh) lane_->outputs[i] = fresh.view();
    }
  }

  void hand_over_outputs() {
    const Wait wait = queued_in_ ? Wait::No : Wait::Yes;
    for (size_t i = 0; i < given_outputs_.size(); ++i) {
      OwnedTensor& fresh = lane_->fresh_outputs[i];
      const Borrowed& result = lane_->outputs[i];
      if (!is_blank(given_outputs_[i])) {
        if (fresh) copy(view_of(given_outputs_[i]), {result}, stream_, wait);
      } else if (given_outputs_[i].memory == FERRULE_MEMORY_GPU && result.is_on_host) {
        OwnedTensor moved = program_.stock->allocate(result.dtype, result.shape, FERRULE_MEMORY_GPU, stream_);
        copy(moved.view(), {result}, stream_, wait);
        fresh = std::move(moved);
      }
    }
    // Last, so that a failure leaves them all blank.
    for (size_t i = 0; i < given_outputs_.size(); ++i) {
      if (is_blank(given_outputs_[i])) given_outputs_[i] = lane_->fresh_outputs[i].release();
    }
  }

  ferrule_program& program_;
  Device& device_;
  std::span<const ferrule_tensor> given_inputs_;
  std::span<ferrule_tensor> given_outputs_;
  /// The work that the run follows.
  void* stream_;
  bool is_on_gpu_;
  CallersStream queued_in_;
  Lanes<Lane>::Lease lane_;
  bool uses_gpu_memory_ = false;
};

ferrule_status run(ferrule_program* program, const ferrule_tensor* inputs, size_t input_count,
                   ferrule_tensor* outputs, size_t output_count, CallersStream stream) {
  return guarded([&] {
    Run(required(program, "program"), required_array(inputs, input_count, "inputs"),
        required_array(outputs, output_count, "outputs"), stream)
        .execute();
  });
}

}  // namespace
}  // namespace ferrule::capi

using namespace ferrule::capi;

ferrule_status ferrule_run(ferrule_program* program, const ferrule_tensor* inputs, size_t input_count,
                           ferrule_tensor* outputs, size_t output_count) {
  return run(program, inputs, input_count, outputs, output_count, std::nullopt);
}

ferrule_status ferrule_run_async(ferrule_program* program, const ferrule_tensor* inputs, size_t input_count,
                                 ferrule_tensor* outputs, size_t output_count, void* stream) {
  return run(program, inputs, input_count, outputs, output_count, stream);
}

ferrule_status ferrule_program_wait(ferrule_program* program) {
  return guarded([&] {
    // All are waited for before any failure is reported.
    std::exception_ptr failure;
    required(program, "program").lanes.drain([&](Lane& lane) {
      for (ferrule::Context& context : lane.contexts) {
        try {
          context.finish();
        } catch (const ferrule::Error&) {
          if (!failure) failure = std::current_exception();
        }
      }
    });
    if (failure) std::rethrow_exception(failure);
  });
}
