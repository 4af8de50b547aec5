#pragma once

#include "runtime/frame.hpp"

namespace ferrule {

/// Runs a program on tensors that stay on its device between runs. Nothing is checked, and the caller gives
/// every symbol its value. With the sizes and addresses of the run before, a run is one replay.
class ResidentRun {
 public:
  explicit ResidentRun(std::shared_ptr<const Program> program);
  ~ResidentRun();

  const Signature& signature() const { return program_->signature(); }
  Queue& queue() const { return *resources_.queue; }

  void set_sizes(const Bindings& sizes);
  /// Into memory of the run's own.
  void upload_input(size_t i, const Tensor& value);
  /// The address is aligned as the device's allocations are.
  void set_input(size_t i, std::byte* address) { frame_.input(i).borrow(address); }
  /// Steps write there themselves if they can, while others may still read an input at that address.
  void write_output_to(size_t i, std::byte* address);
  /// After all steps.
  void copy_output_to(size_t i, std::byte* address) { outputs_[i] = address; }

  /// Waits only where the program has a control step.
  void launch();
  /// As `Context::finish`.
  void finish();

 private:
  std::shared_ptr<const Program> program_;
  Resources resources_;
  Frame frame_;
  std::vector<std::byte*> outputs_;
  int64_t trace_level_;
};

}  // namespace ferrule
