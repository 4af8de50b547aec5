#include "plan/memory.hpp"

#include <algorithm>
#include <numeric>

namespace ferrule {

MemoryPlan plan_memory(const std::vector<Lifetime>& lifetimes) {
  std::vector<size_t> by_size(lifetimes.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), [&](size_t i) { return lifetimes[i].bytes; });

  struct Placed {
    int64_t begin, end;
    int first, last;
  };
  std::vector<Placed> placed;  // By `begin`.
  MemoryPlan plan = {.offsets = Ints(lifetimes.size())};
  for (const size_t i : by_size) {
    const Lifetime& next = lifetimes[i];
    if (next.bytes == 0) break;
    const int64_t bytes =
        (next.bytes + MemoryPlan::alignment - 1) / MemoryPlan::alignment * MemoryPlan::alignment;
    int64_t offset = 0;
    for (const Placed& other : placed) {
      if (other.begin >= offset + bytes) break;
      if (other.first <= next.last && next.first <= other.last) offset = std::max(offset, other.end);
    }
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::begin),
                  {offset, offset + bytes, next.first, next.last});
    plan.offsets[i] = offset;
    plan.bytes = std::max(plan.bytes, offset + bytes);
  }
  return plan;
}

}  // namespace ferrule
