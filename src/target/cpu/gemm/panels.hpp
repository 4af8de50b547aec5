// The layout in which the micro-kernel reads the right operand of a product.
#pragma once

#include "target/cpu/host.hpp"
#include "target/cpu/simd/copy.hpp"

namespace ferrule::cpu {

struct Matrix {
  Elements first;
  int64_t row_stride, column_stride;

  /// The same layout, `offset` elements into a buffer.
  Matrix in(const void* buffer, int64_t offset) const {
    return {first.at(buffer) + offset, row_stride, column_stride};
  }
  Matrix from(int64_t row, int64_t column) const {
    return {first + (row * row_stride + column * column_stride), row_stride, column_stride};
  }
  bool has_f32_rows() const { return first.dtype() == DType::F32 && column_stride == 1; }
};

/// `to[rows, width]`, dense and of any float type, becomes `from[rows, columns]` followed by columns of
/// zeros.
void copy_block(const Simd& simd, const Matrix& from, int64_t rows, int64_t columns, Elements to,
                int64_t width);

/// A `depth` by `columns` matrix cut into panels of `Simd::panel_width` columns. Each is dense and follows
/// the one before, so a product reads memory in one stream. The last is padded to whole vectors.
struct Panels {
  const Simd& simd;
  int64_t depth, columns;

  int64_t count() const { return divide_up(columns, simd.panel_width); }
  int64_t size() const { return depth * round_up(columns, simd.lanes); }

  // Each of these takes the panel's first column.
  int64_t start(int64_t column) const { return column * depth; }
  int64_t used(int64_t column) const { return std::min(simd.panel_width, columns - column); }
  int64_t width(int64_t column) const { return round_up(used(column), simd.lanes); }

  void pack(const Matrix& from, Elements to) const {
    for (int64_t column = 0; column < columns; column += simd.panel_width) {
      copy_block(simd, from.from(0, column), depth, used(column), to + start(column), width(column));
    }
  }
};

}  // namespace ferrule::cpu
