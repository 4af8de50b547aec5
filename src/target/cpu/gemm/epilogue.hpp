#pragma once

#include "target/cpu/operands.hpp"

namespace ferrule::cpu {

/// A block of a product's result.
struct Block {
  int64_t rows, columns;
  /// Its first element's place in the output and along the channels, and the output's row stride.
  int64_t first, channel, stride;
};

/// A chain of post-ops. The micro-kernel does the leading additions and clamps in its registers; kernels do
/// the rest on the block.
class Epilogue {
 public:
  Epilogue(const PostOps& post_ops, const Simd& simd);

  /// Runs `product`, the last piece of a block whose earlier sums are dense in `product.c`, and writes the
  /// output. `spare` has room for another block.
  void finish(PanelProduct product, const Block& block, const Arguments& arguments, float* spare) const;
  /// Runs the chain from link `first` on over finished sums, and writes the output.
  void apply(float* sums, const Block& block, const Arguments& arguments, float* spare,
             size_t first = 0) const;

 private:
  struct Link {
    MapKernel kernel;
    PostOp::Operand operand;
    float scalar;
    int slot;
    int64_t offset;
    Elements type;

    /// The operand's first row, and the stride to the next.
    std::pair<Elements, int64_t> rows_in(const Block& block, const Arguments& arguments) const;
  };
  static constexpr size_t most_additions = 3;

  const Simd& simd_;
  Elements output_;
  std::vector<Link> chain_;
  /// The micro-kernel does the first `in_registers_` links: the additions, then the bounds.
  size_t additions_ = 0, in_registers_ = 0;
  float least_, most_;
};

}  // namespace ferrule::cpu
