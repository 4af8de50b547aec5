#include "plan/occupancy.hpp"

#include <algorithm>

namespace ferrule {
namespace {

using Runs = std::map<int64_t, int64_t>;

/// The first run that ends after `offset`.
Runs::const_iterator run_past(const Runs& runs, int64_t offset) {
  const auto next = runs.upper_bound(offset);
  return next != runs.begin() && std::prev(next)->second > offset ? std::prev(next) : next;
}

int64_t first_gap(const Runs& runs, int64_t offset, int64_t bytes) {
  for (auto run = run_past(runs, offset); run != runs.end() && run->first < offset + bytes; ++run) {
    offset = run->second;
  }
  return offset;
}

void add(Runs& runs, int64_t begin, int64_t end) {
  for (auto run = run_past(runs, begin - 1); run != runs.end() && run->first <= end; run = runs.erase(run)) {
    begin = std::min(begin, run->first);
    end = std::max(end, run->second);
  }
  runs.emplace(begin, end);
}

}  // namespace

int64_t Occupancy::take(int64_t bytes, int first, int last) {
  std::vector<const Runs*> overlapping;
  std::vector<Runs*> joined;
  // The spans that hold the first step, then those that make up the lifetime.
  for (size_t node = steps_ + first; node > 0; node /= 2) {
    overlapping.push_back(&spans_[node].lasting);
    joined.push_back(&spans_[node].starting);
  }
  const auto within = [&](size_t node) {
    overlapping.push_back(&spans_[node].starting);
    joined.push_back(&spans_[node].lasting);
  };
  for (size_t low = steps_ + first, high = steps_ + last + 1; low < high; low /= 2, high /= 2) {
    if (low % 2 == 1) within(low++);
    if (high % 2 == 1) within(--high);
  }

  int64_t offset = 0;
  for (int64_t tried = -1; tried != offset;) {
    tried = offset;
    for (const Runs* runs : overlapping) offset = first_gap(*runs, offset, bytes);
  }
  for (Runs* runs : joined) add(*runs, offset, offset + bytes);
  return offset;
}

}  // namespace ferrule
