#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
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
  DisablePointwiseFusion,
  DisableReduceFusion,
  RewriteBudget,
  TraceCompile,
  TimePasses,
  TraceMatches,
  TraceMatchesFor,
  TraceOnnxParser,
  TraceEval,
  VerifyAllclose,
  VerifyDumpDiff,
  GpuCompileParallel,
  GpuDumpSrc,
  GpuDumpPtx,
  GpuEmulate,
  GpuDisablePdl,
  GpuDisableOverlap,
  FindMode,
  FindEnforce,
  VerifyTolerancePct,
  ConvImmedFallback,
  ConvDirect,
  ConvGemm,
  ConvImplicitGemm,
  ConvWinograd,
  ConvFft,
  FindOnlySolver,
  ConvDirectMaxSize,
  SearchCutoff,
  TuningTimeMsMax,
  TuningPatience,
  TuningIterationsMax,
  GemmWarmupIterations,
  GemmTuningIterations,
  GemmTuning,
  BenchmarkingSamples,
  BenchmarkingBundle,
  SkipBenchmarking,
  TraceBenchmarking,
  UserDbPath,
  SystemDbPath,
  DisableFindDb,
  ProblemCache,
  LogConvCommands,
};

/// A switch that is on, or a number above 0.
bool is_enabled(Setting setting);
std::optional<int64_t> integer_setting(Setting setting);
std::optional<std::string> text_setting(Setting setting);
/// The comma-separated items.
std::vector<std::string> list_setting(Setting setting);

/// "FERRULE_CACHE_DIR".
std::string_view name_of(Setting setting);
/// The name under which the user has set it, which may be its alias.
std::string_view name_in_use(Setting setting);
/// A Markdown table of all settings.
std::string describe_settings();
/// A level's name or number, as the LogLevel setting takes it.
std::optional<int64_t> parse_log_level(std::string_view text);

/// Refuses a malformed value, logs the settings in force, and warns of each FERRULE_, MIGRAPHX_ or MIOPEN_
/// variable that has no effect.
void check_environment();

}  // namespace ferrule
