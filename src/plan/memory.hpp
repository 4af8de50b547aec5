#pragma once

#include "base/tensor.hpp"

namespace ferrule {

/// Memory that is in use from step `first` to step `last`, both included.
struct Lifetime {
  int64_t bytes = 0;
  int first = 0, last = 0;
};

struct MemoryPlan {
  static constexpr int64_t alignment = 256;
  Ints offsets;
  int64_t bytes = 0;
};

/// Places the largest first, each at the lowest offset that is free for all of its life.
MemoryPlan plan_memory(const std::vector<Lifetime>& lifetimes);

}  // namespace ferrule
