// Blocked products on the micro-kernel, with a chain of post-ops on each block while it is in the cache.
//
// A task is a block of the left operand's rows times one panel of the right operand. The block is prepared
// once for all its panels. Sums are f32 and their order is fixed by the sizes alone.
#pragma once

#include "target/cpu/gemm/panels.hpp"
#include "target/cpu/operands.hpp"
#include "tune/post_ops.hpp"
#include "tune/solver.hpp"

namespace ferrule::cpu {

/// The left operand of a product: a matrix, or a convolution's patches.
class Rows {
 public:
  virtual ~Rows() = default;
  /// Whether `block` needs its scratch memory.
  virtual bool copies() const = 0;
  /// Some rows, in f32 with a column stride of 1: where they lie in `buffer`, or else copied to `scratch`.
  virtual Matrix block(const void* buffer, int64_t batch, int64_t first, int64_t count,
                       float* scratch) const = 0;
};

/// `batches` products of [rows, depth] by [depth, columns].
struct Gemm {
  int64_t batches, rows, depth, columns;
  std::unique_ptr<Rows> left;

  /// The right operand's type and strides, and the offset in input 1 of each batch's matrix.
  Matrix right;
  Ints right_offsets;
  bool right_is_constant;

  /// Whether the batches lie side by side in each row of the output, as a convolution's groups do, rather
  /// than one after another.
  bool side_by_side;
  PostOps post_ops;
};

std::unique_ptr<Launch> make_gemm_launch(Gemm gemm, const Host& host);

}  // namespace ferrule::cpu
