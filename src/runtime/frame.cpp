#include "runtime/frame.hpp"

#include <algorithm>

#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "runtime/weight_store.hpp"

namespace ferrule {

Frame::Frame(Resources& resources, const Plan& plan, bool is_outermost)
    : resources_(resources),
      plan_(plan),
      places_(plan.buffers.size()),
      staged_(plan.outputs.size()),
      steps_(plan.steps.size()),
      bodies_(plan.steps.size()) {
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    faults_.push_back(resources.watch(step));
    const Op* control = step.control();
    if (control == nullptr) continue;
    steps_[i].solver = "host";
    for (const Dim symbol : control->kind().defines(*control)) defined_.push_back(symbol.symbol_name());
    for (const Plan& body : step.bodies)
      bodies_[i].push_back(std::make_unique<Frame>(resources, body, false));
  }
  for (Segment& segment : segments_of(plan, is_outermost))
    segments_.emplace_back(resources, plan, std::move(segment), places_, steps_, faults_);
}

Frame::~Frame() = default;

void Frame::enter(const Bindings& sizes) {
  is_prepared_ = false;
  sizes_ = sizes;
  check_guards(plan_.signature.guards, sizes_);
}

void Frame::prepare_first_segment() {
  segments_[0].prepare(sizes_);
  segments_[0].record();
  is_prepared_ = segments_.size() == 1;
}

void Frame::run() {
  if (is_prepared_) return segments_[0].launch();
  forget_defined_sizes();
  for (SegmentRunner& runner : segments_) {
    const Segment& segment = runner.segment();
    if (segment.first < segment.last) {
      runner.prepare(sizes_);
      runner.launch();
    }
    if (segment.last < std::ssize(plan_.steps)) run_control(segment.last);
  }
}

void Frame::run_step(int step) {
  if (step == 0) forget_defined_sizes();
  SegmentRunner& runner = segment_at(step);
  if (step == runner.segment().last) return run_control(step);
  if (step == runner.segment().first && !is_prepared_) runner.prepare(sizes_);
  const ThreadLimit limit(resources_.program.threads());
  runner.issue(step);
}

SegmentRunner& Frame::segment_at(int step) {
  return *std::ranges::partition_point(
      segments_, [&](const SegmentRunner& runner) { return runner.segment().last < step; });
}

bool Frame::uses_tf32() const {
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i].launch && steps_[i].launch->uses_tf32()) return true;
    if (std::ranges::any_of(bodies_[i], &Frame::uses_tf32)) return true;
  }
  return false;
}

std::byte* Frame::address_of(int buffer) {
  const std::optional<Blob>& constant = plan_.buffers[buffer].constant;
  if (constant && places_[buffer].address() == nullptr)
    places_[buffer].borrow(resources_.program.weights().fetch({{*constant, std::nullopt}})[0]);
  return places_[buffer].address();
}

/// Otherwise the last run's would pass for known, and be part of what early segments are bound for.
void Frame::forget_defined_sizes() {
  for (const std::string& name : defined_) sizes_.erase(name);
}

void Frame::run_control(int step) {
  const Step& control = plan_.steps[step];
  const Op& op = *control.control();
  if (const auto* read = op.as<ReadSizes>()) read_sizes(*read, control);
  if (const auto* choice = op.as<If>()) run_branch(*choice, control, bodies_[step]);
  if (const auto* loop = op.as<Loop>()) run_loop(*loop, control, *bodies_[step][0]);
  check_guards(plan_.signature.guards, sizes_);
}

/// A value that came from a bad index must not decide what happens next.
void Frame::download(void* host, const void* device, int64_t bytes) {
  resources_.queue->download(host, device, bytes);
  resources_.check_faults();
}

void Frame::store(Place& place, const void* from, int64_t bytes, int64_t offset) {
  place.reserve(resources_, offset + bytes, offset);
  resources_.queue->copy(place.address() + offset, from, bytes);
}

void Frame::read_sizes(const ReadSizes& op, const Step& step) {
  Ints values(op.symbols.size());
  download(values.data(), address_of(step.inputs[0]), byte_size(DType::I64, std::ssize(values)));
  try {
    define_sizes(op, values, sizes_);
  } catch (const RunError& error) {
    fail_in(step, error.what());
  }
}

void Frame::run_branch(const If& op, const Step& step, std::span<const std::unique_ptr<Frame>> bodies) {
  const bool holds = op.condition.evaluate(sizes_) != 0;
  Frame& body = *bodies[holds ? 0 : 1];
  const size_t first = holds ? 0 : op.then_body->inputs().size();
  body.enter(sizes_);
  for (size_t i = 0; i < body.plan_.inputs.size(); ++i)
    body.input(i).borrow(address_of(step.inputs[first + i]));
  body.run();
  for (size_t i = 0; i < op.results.size(); ++i) {
    const Shape shape = body.output_shape(i);
    store(places_[step.outputs[i]], body.output_address(i),
          byte_size(op.results[i].dtype, element_count(shape)));
    define_sizes(op.defines, op.results[i].shape, shape, sizes_);
  }
}

void Frame::run_loop(const Loop& op, const Step& step, Frame& body) {
  const auto carried = static_cast<size_t>(op.carried);
  for (size_t i = 0; i < carried; ++i) {
    const int initial = step.inputs[i];
    store(places_[step.outputs[i]], address_of(initial), bytes_of(plan_.buffers[initial], sizes_));
    // The buffer may be that of a value before a reshape.
    const Dims& shape = step.problem.as<PlainProblem>()->inputs[i].shape;
    define_sizes(op.defines, op.results[i].shape, evaluate(shape, sizes_), sizes_);
  }
  const auto goes_on = [&] {
    uint8_t condition = 1;
    if (op.conditional) download(&condition, address_of(step.outputs[0]), 1);
    return condition != 0;
  };

  const int64_t trips = op.trips.evaluate(sizes_);
  std::vector<Shape> rows(op.results.size());
  int64_t trip = 0;
  for (; trip < trips && goes_on(); ++trip) {
    checkpoint("running a loop");
    body.enter(sizes_);
    for (size_t i = 0; i < step.inputs.size(); ++i)
      body.input(i).borrow(address_of(i < carried ? step.outputs[i] : step.inputs[i]));
    body.run();
    for (size_t i = carried; i < rows.size(); ++i) {
      if (trip == 0) rows[i] = body.output_shape(i);
      try {
        check_stackable(rows[i], body.output_shape(i));
      } catch (const RunError& error) {
        fail_in(step, error.what());
      }
      const int64_t bytes = byte_size(op.results[i].dtype, element_count(rows[i]));
      store(places_[step.outputs[i]], body.output_address(i), bytes, trip * bytes);
    }
    carry(op, step, body);
  }

  for (size_t i = carried; i < rows.size(); ++i) {
    rows[i].insert(rows[i].begin(), trip);
    const Type& type = op.results[i];
    define_sizes(op.defines, type.shape, trip == 0 ? empty_stack(op, type, sizes_) : rows[i], sizes_);
  }
}

void Frame::carry(const Loop& op, const Step& step, Frame& body) {
  const std::vector<int>& outputs = body.plan_.outputs;
  const auto bytes = [&](int i) { return bytes_of(body.plan_.buffers[outputs[i]], body.sizes_); };
  const auto stays = [&](int i) { return outputs[i] == body.plan_.inputs[i]; };
  // Two values that swap would overwrite each other.
  const auto is_staged = [&](int i) { return body.plan_.buffers[outputs[i]].role == Buffer::Role::Input; };
  for (int i = 0; i < op.carried; ++i) {
    if (is_staged(i) && !stays(i)) store(body.staged_[i], body.output_address(i), bytes(i));
  }
  for (int i = 0; i < op.carried; ++i) {
    if (!stays(i))
      store(places_[step.outputs[i]], is_staged(i) ? body.staged_[i].address() : body.output_address(i),
            bytes(i));
    if (!op.defines.empty()) define_sizes(op.defines, op.results[i].shape, body.output_shape(i), sizes_);
  }
}

}  // namespace ferrule
