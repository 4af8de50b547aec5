#pragma once

#include "target/cpu/operands.hpp"

namespace ferrule::cpu {

/// A block of a product's result. Its sums are dense and `width` wide, of which `columns` are real.
struct Block {
  int64_t rows, columns, width;
  /// Its first element's place in the output and along the channels, and the output's row stride.
  int64_t first, channel, stride;
};

/// A chain of post-ops. The micro-kernel does the leading additions and a relu in its registers; kernels do
/// the rest on the block.
class Epilogue {
 public:
  Epilogue(const PostOps& post_ops, const Simd& simd);

  /// Runs `product`, the last piece of a block whose earlier sums are in `product.c`, and writes the output.
  void finish(PanelProduct product, const Block& block, const Arguments& arguments) const;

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

  void apply(const Link& link, float* sums, const Block& block, const Arguments& arguments) const;

  const Simd& simd_;
  Elements output_;
  std::vector<Link> chain_;
  /// The part of the chain that the micro-kernel can do.
  size_t additions_ = 0;
  bool relu_ = false;
};

}  // namespace ferrule::cpu
