#include "base/progress.hpp"

#include <chrono>
#include <string_view>

namespace ferrule {
namespace {

using Clock = std::chrono::steady_clock;

/// Prompt to a person, and rare enough for a callback that has to wait for a lock, such as Python's.
constexpr auto interval = std::chrono::milliseconds(50);

struct Listener {
  std::function<bool(const char*)> callback;
  std::string_view stage;
  Clock::time_point called_at;
};

thread_local Listener listener;

}  // namespace

void set_progress_callback(std::function<bool(const char*)> callback) { listener = {std::move(callback)}; }

void checkpoint(const char* stage) {
  if (!listener.callback) return;
  const Clock::time_point now = Clock::now();
  if (stage == listener.stage && now - listener.called_at < interval) return;
  listener.stage = stage;
  listener.called_at = now;
  // A copy, since it may remove itself.
  if (const auto callback = listener.callback; callback(stage)) throw Cancelled();
}

}  // namespace ferrule
