// An epilogue as oneDNN's bias and post-ops.
#pragma once

#include "target/cpu/onednn/call.hpp"
#include "tune/post_ops.hpp"

namespace ferrule::cpu::onednn {

/// Why oneDNN cannot apply this chain, if it cannot.
std::optional<std::string> objection_to(std::span<const PostOp> chain);

/// The shapes in which the primitive reads a bias, a later vector of channels, and a residual.
struct OperandShapes {
  Shaped bias, channel, full;
};

/// Returns the layout of the bias if the chain starts with one, and else null.
const_dnnl_memory_desc_t add_post_ops(Call& call, std::span<const PostOp> chain, const OperandShapes& shapes);

}  // namespace ferrule::cpu::onednn
