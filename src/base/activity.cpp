#include "base/activity.hpp"

#include <chrono>
#include <mutex>

#include "base/format.hpp"

namespace ferrule {
namespace {

constexpr size_t most_finished = 10'000;

std::atomic<bool> is_watching = false;

struct Journal {
  std::mutex mutex;
  std::vector<const Activity*> current;
  std::vector<FinishedActivity> finished;
};

Journal& journal() {
  static Journal instance;
  return instance;
}

int thread_number() {
  static std::atomic<int> seen = 0;
  thread_local const int number = seen++;
  return number;
}

}  // namespace

double clock_ms() {
  using Clock = std::chrono::steady_clock;
  static const Clock::time_point origin = Clock::now();
  return std::chrono::duration<double, std::milli>(Clock::now() - origin).count();
}

Activity::Activity(std::string name, int64_t parts)
    : name_(std::move(name)), parts_(parts), range_(name_.c_str()), is_watched_(is_watching) {
  if (!is_watched_) return;
  const std::lock_guard lock(journal().mutex);
  journal().current.push_back(this);
}

Activity::~Activity() {
  if (!is_watched_) return;
  const std::lock_guard lock(journal().mutex);
  std::erase(journal().current, this);
  if (journal().finished.size() < most_finished)
    journal().finished.push_back({name_, thread_number(), start_ms_, clock_ms() - start_ms_});
}

std::string Activity::status() const {
  return parts_ > 0 ? format("{} {}/{}", name_, done_.load(), parts_) : name_;
}

void watch_activities() {
  thread_number();
  is_watching = true;
}

std::vector<std::string> current_activities() {
  const std::lock_guard lock(journal().mutex);
  std::vector<std::string> statuses;
  for (const Activity* activity : journal().current) statuses.push_back(activity->status());
  return statuses;
}

std::vector<FinishedActivity> finished_activities() {
  const std::lock_guard lock(journal().mutex);
  return journal().finished;
}

}  // namespace ferrule
