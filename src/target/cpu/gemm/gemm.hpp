// Blocked products on the micro-kernel, with the epilogue applied to each block before it leaves the cache.
//
// A task is a block of the left operand's rows times one panel of the right operand, a piece of the depth at
// a time. Sums are f32, and their order is fixed by the sizes and the blocking alone.
#pragma once

#include "target/cpu/gemm/epilogue.hpp"
#include "target/cpu/gemm/panels.hpp"
#include "target/cpu/operands.hpp"

namespace ferrule::cpu {

/// The offsets of the points of a strided space, in row-major order.
struct Lattice {
  Ints extents = {}, strides = {};
  int64_t origin = 0;

  int64_t size() const { return element_count(extents); }
  int64_t operator[](int64_t point) const {
    int64_t offset = origin;
    for (size_t i = extents.size(); i-- > 0; point /= extents[i]) offset += point % extents[i] * strides[i];
    return offset;
  }

  /// From point `first` on, dividing only once for each line.
  void list(int64_t first, std::span<int64_t> offsets) const {
    for (int64_t done = 0; done < std::ssize(offsets);) {
      const int64_t count =
          std::min(std::ssize(offsets) - done, extents.back() - (first + done) % extents.back());
      for (int64_t i = 0, start = (*this)[first + done]; i < count; ++i)
        offsets[done++] = start + i * strides.back();
    }
  }
};

/// Upper limits on a task's size.
struct Blocking {
  static constexpr int64_t most_rows = 288;

  /// A panel is read from memory once for each block of rows, so blocks are tall; this many rows of sums
  /// still fit the first-level cache.
  int64_t rows = 144;
  /// A piece of a panel, and the next one on its way, stay in the second-level cache beside the rows.
  int64_t depth = 384;
};

/// Makes the left operand a block at a time, so that it never leaves the cache.
class RowMaker {
 public:
  virtual ~RowMaker() = default;
  /// `offsets` are those of `Gemm::left_rows`, from row `first` on.
  virtual void make(int64_t first, std::span<const int64_t> offsets, std::span<void* const> inputs,
                    float* rows, int64_t stride) const = 0;
};

/// A batch of products. The left operand is f32: element `k` of a row is at
/// `left_batches[batch] + left_rows[row]` plus the `k`th offset of `left_runs`.
struct Gemm {
  /// Copies input 0 to the left operand, which is input 0 itself if there is none.
  std::optional<Region> staging = std::nullopt;
  Lattice left_batches = {}, left_rows = {};
  std::vector<Run> left_runs = {};
  /// For a single batch, whose runs are then one.
  std::shared_ptr<const RowMaker> maker = nullptr;
  /// As in PanelProduct.
  bool depthwise = false;

  /// The type and strides of the right operand's matrices, and where each starts in its input.
  Matrix right;
  Lattice right_batches;
  bool right_is_constant;
  int64_t depth, columns;

  /// Whether the batches lie side by side in each row of the output, as a convolution's groups do, rather
  /// than one after another.
  bool side_by_side;
  Blocking blocking = {};
  /// The right operand's place among the inputs. The epilogue's follow it.
  int right_slot = 1;
  /// Allows the paired micro-kernel.
  bool fast_math = false;
};

std::unique_ptr<Launch> make_gemm_launch(Gemm gemm, Epilogue epilogue, const Host& host);

/// For the forward convolutions that `gemm_method` takes.
Gemm as_gemm(const ConvProblem& problem);

}  // namespace ferrule::cpu
