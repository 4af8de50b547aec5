#pragma once

#include "target/cuda/driver/gpu.hpp"

namespace ferrule::cuda {

/// One 8-byte word of a kernel's parameter: a number, or an address that is known only when it is issued.
struct Word {
  enum class Source { Number, Input, Output, Workspace, Fault, Overlap };
  Source source = Source::Number;
  /// The number's bits, or an offset in bytes.
  int64_t value = 0;
  int slot = 0;

  static Word number(int64_t value) { return {Source::Number, value}; }
  static Word input(int slot, int64_t offset = 0) { return {Source::Input, offset, slot}; }
  static Word output(int slot) { return {Source::Output, 0, slot}; }
  static Word fault() { return {Source::Fault}; }
  static Word overlap() { return {Source::Overlap}; }
};

/// A launch of one of our own kernels.
struct OwnLaunch final : Launch {
  /// The card takes 32,764 bytes.
  static constexpr size_t most_words = 4095;

  OwnLaunch(std::shared_ptr<const Function> function, int64_t blocks, int threads, int shared_bytes);

  void issue(Queue& queue, const Arguments& arguments) const override;
  bool can_overlap() const override;
  bool uses_tf32() const override { return rounds_to_tf32; }
  std::string detail() const override { return description; }

  std::shared_ptr<const Function> function;
  LaunchShape shape;
  std::vector<Word> words;
  std::string description;
  bool rounds_to_tf32 = false;
};

/// A step of several kernels, which pass their results on in the workspace.
class LaunchSequence final : public Launch {
 public:
  /// The caller fills in the words.
  OwnLaunch& add(std::shared_ptr<const Function> function, int64_t blocks, int threads, int shared_bytes = 0);
  /// A part of the workspace, aligned to 256 bytes.
  Word reserve(int64_t bytes);

  void issue(Queue& queue, const Arguments& arguments) const override;
  int64_t workspace_bytes() const override { return workspace_bytes_; }

 private:
  std::vector<OwnLaunch> launches_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace ferrule::cuda
