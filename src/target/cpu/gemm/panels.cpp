#include "target/cpu/gemm/panels.hpp"

#include <cstring>

namespace ferrule::cpu {

void copy_block(const Simd& simd, const Matrix& from, int64_t rows, int64_t columns, Elements to,
                int64_t width) {
  if (columns < width) std::memset(to.data(), 0, rows * width * to.width());
  if (from.column_stride == 1) return copy_lines(simd, from.first, from.row_stride, to, width, rows, columns);
  if (from.row_stride != 1) {
    for (int64_t row = 0; row < rows; ++row) {
      copy_elements(simd, from.from(row, 0).first, from.column_stride, to + row * width, 1, columns);
    }
    return;
  }
  // A transpose, in bands of rows that stay in the first-level cache while they fill.
  constexpr int64_t band = 64;
  for (int64_t row = 0; row < rows; row += band) {
    for (int64_t column = 0; column < columns; ++column) {
      copy_elements(simd, from.from(row, column).first, 1, to + (row * width + column), width,
                    std::min(band, rows - row));
    }
  }
}

}  // namespace ferrule::cpu
