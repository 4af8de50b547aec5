// One primitive as a step, with the copies that bring tensors into the layouts it chose and out again.
#pragma once

#include <deque>

#include "target/cpu/onednn/shaped.hpp"

namespace ferrule::cpu::onednn {

/// Whether a primitive may choose a tensor's layout, and if so when the tensor is copied.
enum class Freedom { InPlace, CopiedEachRun, PackedOnce };

/// One of the step's buffers in one of the primitive's roles.
struct Argument {
  static constexpr int output_slot = -1;

  int role, slot;
  DType dtype;
  int64_t offset;
  Shaped shaped;
};

/// Built in three stages: add the arguments, describe the primitive with the layouts returned, adopt it.
class Call final : public Launch {
 public:
  /// If it `widens`, the primitive works on f32 copies of narrow floats.
  explicit Call(bool widens = false);

  /// Returns the layout to ask for.
  const_dnnl_memory_desc_t add(const Argument& argument, Freedom freedom);
  const Attributes& attributes() const { return attributes_; }
  /// Throws Declined if it is one of oneDNN's slow fallbacks.
  void adopt(Choice choice);

  void issue(Queue& queue, const Arguments& arguments) const override;
  int64_t workspace_bytes() const override { return copies_bytes_ + scratchpad_bytes_; }
  std::optional<Packing> packing(int input) const override;
  std::string detail() const override;

 private:
  struct Stage {
    Choice choice;
    Primitive primitive;

    explicit Stage(Choice chosen);
    const_dnnl_memory_desc_t layout(int role) const;
  };

  struct Bound {
    int role, slot;
    int64_t byte_offset;
    Freedom freedom;
    Layout in_memory, asked_for;
    /// Set if the primitive works on a copy, which lies at `copy_offset` in the workspace.
    std::optional<Stage> reorder = std::nullopt;
    int64_t copy_offset = 0;
  };

  void reserve_scratchpad(const Stage& stage);

  bool widens_;
  Attributes attributes_;
  std::deque<Bound> bound_;
  std::shared_ptr<const Stage> main_;
  std::string name_, packing_key_;
  int64_t copies_bytes_ = 0, scratchpad_bytes_ = 0;
};

}  // namespace ferrule::cpu::onednn
