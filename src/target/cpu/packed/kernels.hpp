// The vector kernels for weights of 4 or 8 bits.
//
// Columns lie in the lanes, so no sum crosses them and scales are plain vectors. A panel is
// `Simd::panel_width` columns, and its groups follow one another in one stream. A group is
//
//   code_words() lines of a 32-bit word for each column, a line of scales, and a line of zeros unless
//   symmetric, padded to a whole word.
//
// Byte j of a word has the word's code j. At 4 bits that is in its low half, and code j + 4 in its high half.
#pragma once

#include "ops/packed_matmul.hpp"
#include "target/cpu/simd/simd.hpp"

namespace ferrule::cpu {

/// Some groups of one panel.
struct CodePanel {
  WeightFormat format;
  const std::byte* first;
  int64_t groups;
};

/// The kernels sum `x * code` over a stretch of a row, and only then take off the zero and scale.
struct StretchOfRow {
  /// What one unit of the prepared elements is worth, and the sum of what they stand for.
  float unit, sum;
};

/// Rows of the left operand, padded with zeros to whole groups, in the form that one kernel reads.
struct CodeRows {
  std::byte* elements;
  StretchOfRow* stretches;
  /// From row to row: in bytes, and in stretches.
  int64_t pitch, stretch_pitch;

  CodeRows from(int64_t row) const {
    return {elements + row * pitch, stretches + row * stretch_pitch, pitch, stretch_pitch};
  }
};

/// A way to multiply by codes where they lie.
struct CodeKernel {
  int64_t element_bytes, longest_stretch;
  /// Writes the first row of `to`. `x` is whole stretches of `length` elements.
  void (*prepare)(std::span<const float> x, int64_t length, int64_t bits, const CodeRows& to);
  /// `sums` is [count, `Simd::panel_width`], and is aligned to a vector.
  void (*multiply)(const CodePanel& panel, const CodeRows& rows, int64_t count, float* sums);
};

struct PackedKernels {
  CodeKernel exact;
  /// Rounds the rows to 8 bits, and multiplies integers. For 4 bits alone, since wider products would
  /// saturate. Its functions are null where there are no instructions for it.
  CodeKernel coarse;
  /// To the f32 panel of `Simd::multiply`, with lines of `width` columns.
  void (*expand)(const CodePanel& panel, int64_t width, float* weights);
};

const PackedKernels& packed_kernels(const Simd& simd);

}  // namespace ferrule::cpu
