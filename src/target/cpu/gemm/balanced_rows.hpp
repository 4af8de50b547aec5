// The left operand of the paired micro-kernel: a block of rows in a thread's scratch memory.
#pragma once

#include "target/cpu/gemm/balanced.hpp"

namespace ferrule::cpu {

class BalancedRows {
 public:
  /// `stride` is whole cache lines, with room for a `Pairing::row_multiple`.
  BalancedRows(const BalancedPanels& weights, int64_t most_rows, int64_t stride, Scratch& scratch);

  /// Where plain rows may be made, `stride` apart, for `balance` to replace.
  int64_t room() const { return rows_ + woven_rows() * stride_ * int64_t{sizeof(float)}; }

  /// Row `i` is made of the `runs` after `left + offsets[i]`.
  void balance(const float* left, std::span<const int64_t> offsets, std::span<const Run> runs,
               const float* packed, std::byte* scratch) const;

  /// The first `rows` times some steps of the panel at `column`.
  PairedProduct times(int64_t rows, Run steps, int64_t column, const float* packed, std::byte* scratch) const;

 private:
  const Pairing& pairing() const { return *weights_.panels.simd.pairing; }
  int64_t woven_rows() const { return pairing().woven_rows; }

  BalancedPanels weights_;
  int64_t stride_;
  /// Places in the scratch memory.
  int64_t rows_, terms_;
};

}  // namespace ferrule::cpu
