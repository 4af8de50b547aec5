#include "base/parallel.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

namespace ferrule {
namespace {

/// An exception must not leave an OpenMP region, so it is carried out by hand.
class EarliestFailure {
 public:
  template <class Work>
  void guard(int64_t position, Work work) {
    try {
      work();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (position < position_) {
        position_ = position;
        failure_ = std::current_exception();
      }
    }
  }

  bool precedes(int64_t position) const { return position_ < position; }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::mutex mutex_;
  std::atomic<int64_t> position_ = INT64_MAX;
  std::exception_ptr failure_;
};

}  // namespace

int thread_count() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

ThreadLimit::ThreadLimit(int threads) : previous_(threads > 0 ? omp_get_max_threads() : 0) {
  if (threads > 0) omp_set_num_threads(threads);
}

ThreadLimit::~ThreadLimit() {
  if (previous_ > 0) omp_set_num_threads(previous_);
}

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  if (count <= 0) return;
  const int64_t parts = std::min<int64_t>(thread_count(), count / std::max<int64_t>(grain, 1));
  if (parts <= 1) return body(0, count);
  EarliestFailure failure;
  // Always the whole team: libgomp ends and restarts threads when a team's size changes.
#pragma omp parallel for schedule(static, 1)
  for (int64_t part = 0; part < parts; ++part) {
    failure.guard(part, [&] { body(count * part / parts, count * (part + 1) / parts); });
  }
  failure.rethrow();
}

void parallel_jobs(int64_t count, const std::function<void(int64_t)>& body) {
  EarliestFailure failure;
#pragma omp parallel for schedule(dynamic) if (count > 1 && thread_count() > 1)
  for (int64_t job = 0; job < count; ++job) {
    if (!failure.precedes(job)) failure.guard(job, [&] { body(job); });
  }
  failure.rethrow();
}

}  // namespace ferrule
