#pragma once

#include "runtime/address_history.hpp"
#include "runtime/borrowed.hpp"
#include "runtime/program.hpp"

namespace ferrule {

class Frame;
class Resources;

/// One thread's means to run a program: a queue, scratch memory, and recordings for the latest sizes.
class Context {
 public:
  explicit Context(std::shared_ptr<const Program> program);
  ~Context();

  const Program& program() const { return *program_; }
  Queue& queue() const;
  bool has_control() const { return has_control_; }

  /// From the next `set_inputs` on, an output lies where the input of its name and type does. That is for a
  /// graph that is made to allow it, such as a decoder's with its caches in place.
  void write_outputs_over_namesakes() { writes_over_namesakes_ = true; }

  /// All four stages below. The tensors follow the signature's order.
  Tensors run(const Tensors& inputs);

  /// Checks the inputs, binds if their sizes are new, and puts them on the device.
  void set_inputs(const Tensors& inputs);
  /// Issues one whole run. Without control steps it allocates nothing and does not wait. With them it binds
  /// what they decide, and waits wherever the host reads a value.
  void launch();
  /// Waits for all that was issued. An index out of range is a RunError that names the user's node.
  void finish();
  /// Copies that later runs do not change.
  Tensors outputs();

  // The same on a caller's memory, which is copied only where it must be. With the sizes of the run before,
  // these allocate nothing.

  /// Checks the inputs' types and shapes, and the values of fixed inputs, which must be on the host.
  void set_sizes(std::span<const Borrowed> inputs);
  /// Whether the latest `set_sizes` has shown that the program suits any inputs of these types and shapes.
  bool is_settled_for(std::span<const Borrowed> inputs) const;
  /// Binds and loads all that the sizes so far allow, which a first launch would do otherwise.
  void prepare();
  /// In a plan with control steps, known only after the launch.
  const Shape& output_shape(size_t i) const { return output_shapes_[i]; }
  /// Without control steps it may write to `outputs` directly, so they must have their shapes.
  void launch(std::span<const Borrowed> inputs, std::span<const Borrowed> outputs);
  /// Copies an output unless it is there already. Waits only if that is to the host.
  void deliver(size_t i, const Borrowed& output);
  /// Whether `finish` would report something that has already happened. Does not wait.
  bool has_fault() const;
  /// After a failure: waits for all that was issued, and reports nothing.
  void abandon();

  // For profiles; all need `set_inputs` first, and know the steps after a control step only once it has run.

  /// Issues one step. Steps share scratch memory, so only the plan's order gives right results.
  void launch_step(size_t step);
  /// Walks the steps as `launch_step` would, and issues nothing.
  void walk_steps();
  /// How many a step launches: 1 where the device cannot tell, and none for a control step.
  int64_t count_kernels(size_t step);
  const std::vector<BoundStep>& steps() const;
  const Bindings& sizes() const;
  bool uses_tf32() const;
  /// The program's, with the latest bind's.
  SetupTimes times() const;
  int64_t weight_bytes() const;
  /// All device memory but the weights'. It follows the largest sizes so far.
  int64_t scratch_bytes() const;

 private:
  Frame& ready() const;
  void enter(const Bindings& sizes);
  void place_outputs_over_namesakes();
  bool has_sizes_of(std::span<const Borrowed> inputs) const;
  void note_output_shapes();
  bool is_on_device(const Borrowed& tensor) const;
  bool steps_can_use(const Borrowed& tensor) const;
  bool is_better_in_place(std::span<const Borrowed> inputs, std::span<const Borrowed> outputs);

  std::shared_ptr<const Program> program_;
  std::unique_ptr<Resources> resources_;
  std::unique_ptr<Frame> frame_;
  /// On the host, steps read the caller's tensors where they are.
  Tensors borrowed_;
  bool has_inputs_ = false, writes_over_namesakes_ = false;
  bool is_host_, has_control_;
  /// Those for which `set_sizes` has entered the frame, if nothing else has since.
  std::optional<std::vector<Shape>> input_shapes_;
  std::vector<Shape> output_shapes_;
  AddressHistory history_;
  int64_t trace_level_;
};

}  // namespace ferrule
