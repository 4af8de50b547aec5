#include "cli/progress_line.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/printable.hpp"
#include "base/status_line.hpp"
#include "base/stopwatch.hpp"

namespace ferrule::cli {
namespace {

constexpr std::chrono::milliseconds patience{2000}, redraw_interval{250};

bool can_redraw() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && kind != nullptr && std::string_view(kind) != "dumb";
}

/// Such a job would draw over the shell's prompt.
bool is_in_background() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

size_t columns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressLine::ProgressLine(std::string command) : command_(std::move(command)) {
  if (!can_redraw() || !logs(LogLevel::Info)) return;
  watch_activities();
  drawer_ = std::thread([this] { draw_until_the_end(); });
}

ProgressLine::~ProgressLine() {
  if (!drawer_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
  }
  ending_.notify_one();
  drawer_.join();
  show_status_line("");
}

void ProgressLine::draw_until_the_end() {
  const Stopwatch watch;
  std::unique_lock lock(mutex_);
  for (auto wait = patience; !ending_.wait_for(lock, wait, [&] { return has_ended_; });
       wait = redraw_interval) {
    if (is_in_background()) continue;
    std::string line = format("[{} s] {}", static_cast<int64_t>(watch.milliseconds() / 1000), command_);
    for (const std::string& activity : current_activities()) line += ": " + activity;
    // A line that wraps could not be erased.
    show_status_line(shortened(line, columns() - 1));
  }
}

}  // namespace ferrule::cli
