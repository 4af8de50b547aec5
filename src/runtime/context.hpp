#pragma once

#include "runtime/program.hpp"

namespace ferrule {

/// One thread's means to run a program: a queue, scratch memory and a recording of the run.
class Context {
 public:
  explicit Context(std::shared_ptr<const Program> program);
  ~Context();

  /// All four stages below. The tensors follow the signature's order.
  Tensors run(const Tensors& inputs);

  /// Checks the inputs, binds if their sizes are new, and puts them on the device.
  void set_inputs(const Tensors& inputs);
  /// Issues one whole run. Allocates nothing, and need not wait.
  void launch();
  /// Waits for all that was issued. An index out of range is a RunError that names the user's node.
  void finish();
  /// Copies that later runs do not change.
  Tensors outputs();

  // For profiles; all need `set_inputs` first.

  /// Issues one step. Steps share scratch memory, so only the plan's order gives right results.
  void launch_step(size_t step);
  /// Walks the steps as `launch_step` would, and issues nothing.
  void walk_steps();
  const std::vector<BoundStep>& steps() const;
  const Bindings& sizes() const;
  bool uses_tf32() const;
  /// The program's, with the latest bind's.
  SetupTimes times() const;
  int64_t weight_bytes() const;
  int64_t scratch_bytes() const;

 private:
  struct Binding;
  Binding& bound() const;

  std::shared_ptr<const Program> program_;
  std::unique_ptr<Queue> queue_;
  std::unique_ptr<Binding> binding_;
};

}  // namespace ferrule
