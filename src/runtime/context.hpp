#pragma once

#include "runtime/program.hpp"

namespace ferrule {

class Frame;
class Resources;

/// One thread's means to run a program: a queue, scratch memory, and recordings for the latest sizes.
class Context {
 public:
  explicit Context(std::shared_ptr<const Program> program);
  ~Context();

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

  // For profiles; all need `set_inputs` first, and know the steps after a control step only once it has run.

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
  /// All device memory but the weights'. It follows the largest sizes so far.
  int64_t scratch_bytes() const;

 private:
  Frame& ready() const;

  std::shared_ptr<const Program> program_;
  std::unique_ptr<Resources> resources_;
  std::unique_ptr<Frame> frame_;
  /// On the host, steps read the caller's tensors where they are.
  Tensors borrowed_;
  bool has_inputs_ = false;
};

}  // namespace ferrule
