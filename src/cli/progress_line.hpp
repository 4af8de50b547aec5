#pragma once

#include <condition_variable>
#include <string>
#include <thread>

namespace ferrule::cli {

/// Once this scope has lasted two seconds, the terminal's last line says what the command is busy with. It
/// does nothing unless stderr is a terminal and the log level is info or more.
class ProgressLine {
 public:
  explicit ProgressLine(std::string command);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

 private:
  void draw_until_the_end();

  std::string command_;
  std::mutex mutex_;
  std::condition_variable ending_;
  bool has_ended_ = false;
  std::thread drawer_;
};

}  // namespace ferrule::cli
