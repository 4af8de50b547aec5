#include "target/cpu/gemm/panels.hpp"

#include <xmmintrin.h>

#include <cstring>

namespace ferrule::cpu {
namespace {

/// Four lines of `count` floats become `count` lines of four.
void transpose_four(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t count) {
  for (; count >= 4; count -= 4, from += 4, to += 4 * to_stride) {
    __m128 a = _mm_loadu_ps(from), b = _mm_loadu_ps(from + from_stride);
    __m128 c = _mm_loadu_ps(from + 2 * from_stride), d = _mm_loadu_ps(from + 3 * from_stride);
    _MM_TRANSPOSE4_PS(a, b, c, d);
    _mm_storeu_ps(to, a), _mm_storeu_ps(to + to_stride, b);
    _mm_storeu_ps(to + 2 * to_stride, c), _mm_storeu_ps(to + 3 * to_stride, d);
  }
  for (int64_t i = 0; i < 4 * count; ++i) to[i / 4 * to_stride + i % 4] = from[i % 4 * from_stride + i / 4];
}

}  // namespace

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
  const bool is_f32 = from.first.dtype() == DType::F32 && to.dtype() == DType::F32;
  const int64_t square_columns = is_f32 ? columns / 4 * 4 : 0;
  // A transpose, in bands of rows that stay in the first-level cache while they fill.
  constexpr int64_t band = 64;
  for (int64_t row = 0; row < rows; row += band) {
    const int64_t count = std::min(band, rows - row);
    for (int64_t column = 0; column < square_columns; column += 4) {
      transpose_four(from.from(row, column).first.data<float>(), from.column_stride,
                     to.data<float>() + row * width + column, width, count);
    }
    for (int64_t column = square_columns; column < columns; ++column)
      copy_elements(simd, from.from(row, column).first, 1, to + (row * width + column), width, count);
  }
}

}  // namespace ferrule::cpu
