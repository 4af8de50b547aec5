// What the process is busy with. One scope feeds the profiler's ranges, the progress line and the trace.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "base/nvtx.hpp"

namespace ferrule {

/// Milliseconds on a steady clock, from some moment before this call.
double clock_ms();

/// A stage of work that may take a while, until the scope ends. Too dear for a single run or step.
class Activity {
 public:
  /// `parts` is how often `advance` will be called, if that is known.
  explicit Activity(std::string name, int64_t parts = 0);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  /// From any thread.
  void advance() { done_.fetch_add(1, std::memory_order_relaxed); }
  /// "timing runs 12/100".
  std::string status() const;

 private:
  std::string name_;
  int64_t parts_;
  std::atomic<int64_t> done_ = 0;
  double start_ms_ = clock_ms();
  NvtxRange range_;
  bool is_watched_;
};

struct FinishedActivity {
  std::string name;
  /// Threads count from 0, in the order in which they were first seen.
  int thread = 0;
  double start_ms = 0, ms = 0;
};

/// Until this is called nothing is kept, and the two lists below are empty.
void watch_activities();
/// The status of each, oldest first.
std::vector<std::string> current_activities();
/// The first few thousand, in the order in which they ended.
std::vector<FinishedActivity> finished_activities();

}  // namespace ferrule
