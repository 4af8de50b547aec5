#pragma once

#include <cstdint>
#include <functional>

namespace ferrule {

/// How many threads a parallel loop started from this thread uses.
int thread_count();
/// No more than that, and unless OMP_NUM_THREADS says otherwise, no more than a container's quota pays for.
int default_thread_count();

/// Sets `thread_count` for this thread, oneDNN's included, until the scope ends. 0 is the default.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

/// Splits [0, count) into one range for each thread, none shorter than `grain`. A nested loop is serial.
/// The first exception is rethrown.
void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t begin, int64_t end)>& body);

/// For jobs of uneven cost: each free thread takes the next. The earliest job's exception is rethrown.
void parallel_jobs(int64_t count, const std::function<void(int64_t job)>& body);

}  // namespace ferrule
