#include "base/log.hpp"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/status_line.hpp"

namespace ferrule {
namespace {

constexpr int level_unset = -1;
std::atomic<int> current_level = level_unset;

struct Sinks {
  std::mutex mutex;
  std::vector<std::FILE*> files = {stderr};
};

Sinks& sinks() {
  static Sinks instance;
  return instance;
}

}  // namespace

void set_log_level(LogLevel level) { current_level = static_cast<int>(level); }

bool logs(LogLevel level) {
  if (current_level == level_unset) {
    current_level =
        static_cast<int>(integer_setting(Setting::LogLevel).value_or(static_cast<int>(LogLevel::Warning)));
  }
  return static_cast<int>(level) <= current_level;
}

void add_log_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "ae");
  if (file == nullptr) fail("{}: cannot write the log there: {}", path, std::strerror(errno));
  const std::lock_guard lock(sinks().mutex);
  sinks().files.push_back(file);
}

void write_log(LogLevel level, std::string_view line) {
  const std::string_view prefix = level == LogLevel::Error     ? "error: "
                                  : level == LogLevel::Warning ? "warning: "
                                                               : "";
  const std::string text = ferrule::format("{}{}\n", prefix, line);
  const std::lock_guard lock(sinks().mutex);
  for (std::FILE* file : sinks().files) write_stream(file, text);
}

}  // namespace ferrule
