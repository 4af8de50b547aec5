// The one epilogue that both of NVIDIA's libraries fuse: activation(scale * result + residual + bias).
#pragma once

#include "tune/post_ops.hpp"

namespace ferrule::cuda {

/// Where an operand starts, within one of a step's inputs.
struct Place {
  int slot = 0;
  int64_t offset_bytes = 0;

  /// For static offsets.
  static Place of(int slot, DType dtype, Dim offset) { return {slot, offset.value() * byte_size(dtype)}; }
  void* in(std::span<void* const> inputs) const {
    return static_cast<std::byte*>(inputs[slot]) + offset_bytes;
  }
  /// The largest power of two, up to `limit`, that divides the address.
  int64_t alignment(int64_t limit) const;
};

struct FusedForm {
  double scale = 1;
  std::optional<PostOp> residual, bias;
  std::optional<Fn> activation;
  DType output = DType::F32;
};

/// Nothing unless the epilogue has that form, with a bias and a residual of the output's type.
std::optional<FusedForm> as_fused_form(const Region& epilogue, const Dims& result_shape);

/// Throws Declined instead.
FusedForm required_fused_form(const Region& epilogue, const Dims& result_shape);

inline Place place_of(const PostOp& op) { return Place::of(op.slot, op.dtype, op.offset); }

}  // namespace ferrule::cuda
