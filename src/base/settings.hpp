#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ferrule {

/// Every environment variable that Ferrule reads. The table in settings.cpp gives names, aliases and
/// meanings. Each is read when asked for; a malformed value is an InputError that names the variable.
enum class Setting {
  LogLevel,
  CacheDir,
  DisableCache,
  DisablePasses,
  DisableSolvers,
  RewriteBudget,
  TraceCompile,
  TimePasses,
  TraceMatches,
  TraceOnnxParser,
  GpuCompileParallel,
  GpuDumpSrc,
  GpuEmulate,
};

bool is_enabled(Setting setting);
std::optional<int64_t> integer_setting(Setting setting);
std::optional<std::string> text_setting(Setting setting);
/// The comma-separated items.
std::vector<std::string> list_setting(Setting setting);

}  // namespace ferrule
