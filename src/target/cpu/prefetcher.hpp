#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace ferrule::cpu {

/// Brings what a later phase will touch into the second-level cache, a few lines at a time, so that memory
/// works while the arithmetic does.
class Prefetcher {
 public:
  /// `count` pieces of `floats` each, `stride` floats apart. What does not fit the list is left out.
  void add(const float* first, int64_t count, int64_t floats, int64_t stride) {
    if (count <= 0 || size_ == runs_.size()) return;
    if (stride == floats) floats *= count, count = 1;
    const int64_t lines = (floats + line_floats - 1) / line_floats;
    runs_[size_++] = {std::bit_cast<uintptr_t>(first), count, lines, stride * int64_t{sizeof(float)}};
    lines_ += count * lines;
  }

  int64_t lines() const { return lines_; }

  void fetch(int64_t lines) {
    for (; lines > 0 && next_ < size_; --lines) {
      Run& run = runs_[next_];
      __builtin_prefetch(std::bit_cast<const void*>(run.first + line_ * line_floats * sizeof(float)), 0, 2);
      if (++line_ < run.lines) continue;
      line_ = 0, run.first += run.stride;
      if (--run.count == 0) ++next_;
    }
  }

 private:
  static constexpr int64_t line_floats = 16;
  struct Run {
    uintptr_t first;
    int64_t count, lines, stride;
  };

  std::array<Run, 96> runs_;
  size_t size_ = 0, next_ = 0;
  int64_t line_ = 0, lines_ = 0;
};

}  // namespace ferrule::cpu
