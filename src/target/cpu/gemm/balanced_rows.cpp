#include "target/cpu/gemm/balanced_rows.hpp"

namespace ferrule::cpu {

// Plain rows lie one group further on than their balanced form, so that none is overwritten before it is
// read.
BalancedRows::BalancedRows(const BalancedPanels& weights, int64_t most_rows, int64_t stride, Scratch& scratch)
    : weights_(weights),
      stride_(stride),
      rows_(scratch.reserve_floats((round_up(most_rows, woven_rows()) + woven_rows()) * stride)),
      terms_(scratch.reserve(round_up(most_rows, woven_rows()) * int64_t{sizeof(RowTerms)})) {}

void BalancedRows::balance(const float* left, std::span<const int64_t> offsets, std::span<const Run> runs,
                           const float* packed, std::byte* scratch) const {
  for (int64_t first = 0, count = std::ssize(offsets); first < count; first += woven_rows()) {
    const float* from[Pairing::most_woven_rows];
    for (int64_t i = 0; i < woven_rows(); ++i) {
      const float* row = left + offsets[std::min(first + i, count - 1)];
      float* gathered = floats_at(scratch, room()) + (first + i) * stride_;
      from[i] = runs.size() == 1 ? row + runs[0].offset : gathered;
      if (runs.size() == 1) continue;
      for (const Run& run : runs) gathered = std::copy_n(row + run.offset, run.length, gathered);
    }
    pairing().balance_rows(from, packed + weights_.row_factors, floats_at(scratch, rows_) + first * stride_,
                           weights_.depth, reinterpret_cast<RowTerms*>(scratch + terms_) + first);
  }
}

PairedProduct BalancedRows::times(int64_t rows, Run steps, int64_t column, const float* packed,
                                  std::byte* scratch) const {
  const Panels& panels = weights_.panels;
  return {.a = floats_at(scratch, rows_) + steps.offset * woven_rows(),
          .a_stride = stride_,
          .rows = rows,
          .row_terms = reinterpret_cast<const RowTerms*>(scratch + terms_),
          .b = packed + panels.start(column) + steps.offset * panels.width(column),
          .depth = round_up(steps.length, pairing().depth_multiple),
          .columns = panels.used(column),
          .column_scales = packed + weights_.column_scales + column,
          .column_pairs = steps.offset == 0 ? packed + weights_.column_pairs + column : nullptr};
}

}  // namespace ferrule::cpu
