#pragma once

#include "base/format.hpp"

namespace ferrule {

enum class LogLevel { None, Error, Warning, Info, Debug, Trace };

/// Until this is called the level is the LogLevel setting's, or else Warning.
void set_log_level(LogLevel level);
bool logs(LogLevel level);
/// Copies every later line to this file too.
void add_log_file(const std::string& path);
/// One line on stderr. Errors and warnings get an "error: " or "warning: " prefix.
void write_log(LogLevel level, std::string_view line);

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> pattern, Args&&... args) {
  if (logs(level)) write_log(level, format_erased(pattern, fmt::make_format_args(args...)));
}

}  // namespace ferrule
