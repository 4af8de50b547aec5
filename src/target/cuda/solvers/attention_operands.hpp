// What both kernels of attention need of their operands.
#pragma once

#include <algorithm>

#include "tune/problem.hpp"

namespace ferrule::cuda {

/// Whether a bias is the same for all queries.
inline bool is_by_key(const View& bias) { return bias.strides[2] == 0 && bias.strides[3] == 1; }

inline std::optional<std::string> objection_to_operands(const AttentionProblem& problem) {
  // A thread holds outputs in half this many registers.
  constexpr int64_t largest_head = 256;
  for (const Dim size : {problem.q.shape[3], problem.v.shape[3]}) {
    if (!size.is_constant() || size == 0 || size.value() > largest_head)
      return "needs a static head size up to 256";
  }
  if (!known_lt(0, problem.k.shape[2])) return "may have no keys";
  for (const View* view : {&problem.q, &problem.k, &problem.v}) {
    const auto is_aligned = [&](Dim elements) {
      return known_multiple(elements * byte_size(view->dtype), 16);
    };
    if (view->strides[3] != 1 || !is_aligned(view->shape[3]) || !is_aligned(view->offset) ||
        !std::all_of(view->strides.begin(), view->strides.end() - 1, is_aligned)) {
      return "needs contiguous heads aligned to 16 bytes";
    }
  }
  return std::nullopt;
}

}  // namespace ferrule::cuda
