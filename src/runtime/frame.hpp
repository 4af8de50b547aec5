#pragma once

#include <deque>

#include "ops/control.hpp"
#include "runtime/segment_runner.hpp"

namespace ferrule {

/// One plan as a context runs it: the sizes so far, where each buffer is, and a frame for each body. It
/// issues the segments and carries out the control steps between them.
class Frame {
 public:
  Frame(Resources& resources, const Plan& plan, bool is_outermost);
  Frame(const Frame&) = delete;
  ~Frame();

  /// Begins with these sizes. The caller then places the inputs.
  void enter(const Bindings& sizes);
  Place& input(size_t i) { return places_[plan_.inputs[i]]; }
  Place& output(size_t i) { return places_[plan_.outputs[i]]; }
  /// Binds and records all that needs nothing from the run itself.
  void prepare_first_segment();
  /// May be repeated.
  void run();
  void run_step(int step);

  Shape output_shape(size_t i) const { return evaluate(plan_.signature.outputs[i].type.shape, sizes_); }
  std::byte* output_address(size_t i) { return address_of(plan_.outputs[i]); }

  const Bindings& sizes() const { return sizes_; }
  const std::vector<BoundStep>& steps() const { return steps_; }
  /// The segment that holds the step, or that ends at it.
  SegmentRunner& segment_at(int step);
  bool uses_tf32() const;

 private:
  std::byte* address_of(int buffer);
  void forget_defined_sizes();

  void run_control(int step);
  void read_sizes(const ReadSizes& op, const Step& step);
  void run_branch(const If& op, const Step& step, std::span<const std::unique_ptr<Frame>> bodies);
  void run_loop(const Loop& op, const Step& step, Frame& body);
  void download(void* host, const void* device, int64_t bytes);
  /// Copies a value into `place`, from `offset` on.
  void store(Place& place, const void* from, int64_t bytes, int64_t offset = 0);
  /// Copies each carried output of the body into the step's buffer, which the body reads next time.
  void carry(const Loop& op, const Step& step, Frame& body);

  Resources& resources_;
  const Plan& plan_;
  Bindings sizes_;
  /// The names of the symbols that the control steps define.
  std::vector<std::string> defined_;
  std::vector<Place> places_;
  /// For a body's outputs that are its inputs too, on their way to another input.
  std::vector<Place> staged_;
  std::vector<BoundStep> steps_;
  std::vector<Fault*> faults_;
  std::deque<SegmentRunner> segments_;
  /// By step.
  std::vector<std::vector<std::unique_ptr<Frame>>> bodies_;
  /// Its only segment is still as `prepare_first_segment` left it.
  bool is_prepared_ = false;
};

}  // namespace ferrule
