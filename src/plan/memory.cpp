#include "plan/memory.hpp"

#include <algorithm>
#include <numeric>

#include "plan/occupancy.hpp"

namespace ferrule {

MemoryPlan plan_memory(const std::vector<Lifetime>& lifetimes) {
  std::vector<size_t> by_size(lifetimes.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), [&](size_t i) { return lifetimes[i].bytes; });

  int steps = 1;
  for (const Lifetime& lifetime : lifetimes) steps = std::max(steps, lifetime.last + 1);
  Occupancy occupancy(steps);
  MemoryPlan plan = {.offsets = Ints(lifetimes.size())};
  for (const size_t i : by_size) {
    const Lifetime& next = lifetimes[i];
    if (next.bytes == 0) break;
    const int64_t bytes =
        (next.bytes + MemoryPlan::alignment - 1) / MemoryPlan::alignment * MemoryPlan::alignment;
    const int64_t offset = occupancy.take(bytes, next.first, next.last);
    plan.offsets[i] = offset;
    plan.bytes = std::max(plan.bytes, offset + bytes);
  }
  return plan;
}

}  // namespace ferrule
