#include "cli/interruption.hpp"

#include <atomic>
#include <chrono>
#include <csignal>

namespace ferrule::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// `timeout` and its like signal both a process and its group, which is one request and not two.
constexpr auto echo_time = std::chrono::milliseconds(200);

std::atomic<int> noted_signal = 0;
std::atomic<Clock::time_point> noted_at = Clock::time_point::max();

void end_by(int signal) {
  (void)std::signal(signal, SIG_DFL);
  (void)std::raise(signal);
}

void note(int signal) {
  if (noted_signal.exchange(signal) == 0) {
    noted_at = Clock::now();
  } else if (Clock::now() - echo_time > noted_at.load()) {
    end_by(signal);
  }
}

}  // namespace

void defer_interruption() {
  struct sigaction action = {};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool is_interrupted() { return noted_signal != 0; }

void yield_to_interruption() {
  if (is_interrupted()) end_by(noted_signal);
}

}  // namespace ferrule::cli
