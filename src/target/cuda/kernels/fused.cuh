// What the prologues and epilogues of gemm/fused.hpp are written in.
#pragma once

#include "gemm_params.cuh"
#include "region.cuh"

namespace ferrule::device {

/// How an operand lies along a row.
enum class Lanes { Same, Aligned, Unaligned };

template <class T, int N, Lanes Form, bool Repeats>
FERRULE_DEVICE Words<T, N> fetch_operand(const GemmOperand& operand, int row, int column, int columns) {
  const T* line = static_cast<const T*>(operand.data) +
                  (Repeats ? row / operand.repeats % operand.period : row) * operand.pitch;
  if constexpr (Form == Lanes::Aligned) {
    return load_words_if<N>(column < columns, line + column);
  } else {
    return bit_cast<Words<T, N>>(each_lane<N>([&](int lane) {
      return Form == Lanes::Same ? *line : column + lane < columns ? line[column + lane] : T();
    }));
  }
}

/// Over a row of which each of the block's 256 threads has N elements. Each takes one of shared memory's
/// first.
template <int Columns, class T, int N, class Combine>
FERRULE_DEVICE Vec<T, N> reduce_row(Vec<T, N> x, T identity, Combine combine) {
  const auto inside = each_lane<N>([&](int i) { return thread_index() * N + i < Columns ? x[i] : identity; });
  return splat<N>(Team<256, 256, 1>::all_reduce(across_lanes(inside, combine), combine));
}

/// With the card's tanh, whose 11 bits are enough for a 16-bit result.
template <int N>
FERRULE_DEVICE Vec<f32, N> coarse_gelu_tanh(Vec<f32, N> x) {
  return each_lane<N>([&](int i) {
    const f32 half = 0.5F * x[i];
    return half + half * fast_tanh(x[i] * (0.797884561F + 0.0356774081F * x[i] * x[i]));
  });
}

}  // namespace ferrule::device
