#include "plan/segments.hpp"

#include <unordered_set>

namespace ferrule {

std::vector<Segment> segments_of(const Plan& plan, bool is_outermost) {
  const int end = static_cast<int>(plan.steps.size());
  std::vector<int> last_use(plan.buffers.size());
  std::vector<Segment> segments(1);
  for (int step = 0; step < end; ++step) {
    for (const int buffer : plan.steps[step].inputs) last_use[buffer] = step;
    for (const int buffer : plan.steps[step].outputs) last_use[buffer] = step;
    if (plan.steps[step].control()) segments.push_back({.first = step + 1});
    segments.back().last = step + 1;
  }
  for (const int buffer : plan.outputs) last_use[buffer] = is_outermost ? end - 1 : end;

  std::unordered_set<int> written;
  for (Segment& segment : segments) {
    for (int step = segment.first; step < segment.last; ++step) {
      for (const int buffer : plan.steps[step].outputs) {
        if (!written.insert(buffer).second) continue;
        if (last_use[buffer] < segment.last) {
          segment.locals.push_back({buffer, step, last_use[buffer]});
        } else {
          segment.exports.push_back(buffer);
        }
      }
    }
  }
  return segments;
}

int64_t bytes_of(const Buffer& buffer, const Bindings& bindings) {
  return byte_size(buffer.type.dtype, element_count(evaluate(buffer.type.shape, bindings)));
}

}  // namespace ferrule
