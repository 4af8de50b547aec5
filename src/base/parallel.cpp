#include "base/parallel.hpp"

#include <immintrin.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>

#include "base/cpu_quota.hpp"
#include "base/team.hpp"

namespace ferrule {
namespace {

/// An exception must not leave a team, so it is carried out by hand.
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

/// Keeps a team's early members awake until the last has finished. OpenMP would, but it stops spinning once
/// the process has more threads than cores, and it counts the idle teams of all threads that ever ran a loop.
/// Then each step of a model would start by waking its team.
class FinishLine {
 public:
  void cross(int members) {
    constexpr auto patience = std::chrono::microseconds(200);
    if (++arrived_ == members) return;
    const auto end = std::chrono::steady_clock::now() + patience;
    for (int turn = 1; arrived_ != members; ++turn) {
      _mm_pause();
      if (turn % 128 != 0) continue;
      if (std::chrono::steady_clock::now() > end) return;
      // A late member may be waiting for this very core.
      std::this_thread::yield();
    }
  }

 private:
  alignas(64) std::atomic<int> arrived_ = 0;
};

}  // namespace

int thread_count() { return is_in_team() ? 1 : team_size(); }

int default_thread_count() {
  static const int quota =
      std::getenv("OMP_NUM_THREADS") != nullptr ? INT_MAX : cpu_quota().value_or(INT_MAX);
  return std::min(thread_count(), quota);
}

ThreadLimit::ThreadLimit(int threads) : previous_(team_size()) {
  if (threads > 0 || !is_in_team()) set_team_size(threads > 0 ? threads : default_thread_count());
}

ThreadLimit::~ThreadLimit() { set_team_size(previous_); }

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  if (count <= 0) return;
  const int64_t parts = std::min<int64_t>(thread_count(), count / std::max<int64_t>(grain, 1));
  if (parts <= 1) return body(0, count);
  EarliestFailure failure;
  FinishLine finish;
  run_team([&](int member, int members) {
    for (int64_t part = member; part < parts; part += members)
      failure.guard(part, [&] { body(count * part / parts, count * (part + 1) / parts); });
    finish.cross(members);
  });
  failure.rethrow();
}

void parallel_jobs(int64_t count, const std::function<void(int64_t)>& body) {
  EarliestFailure failure;
  std::atomic<int64_t> next = 0;
  const auto work = [&](int /*member*/, int /*members*/) {
    for (int64_t job = next++; job < count && !failure.precedes(job); job = next++)
      failure.guard(job, [&] { body(job); });
  };
  count > 1 && thread_count() > 1 ? run_team(work) : work(0, 1);
  failure.rethrow();
}

}  // namespace ferrule
