#include "base/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/spelling.hpp"

namespace ferrule {
namespace {

enum class Kind { Switch, Number, Level, Text, List };
constexpr std::array kind_names = {"switch", "number", "level", "text", "list"};

struct Entry {
  Setting setting;
  std::string_view name, alias;
  Kind kind;
  std::string_view meaning;
  std::string_view second_alias = {};

  std::array<std::string_view, 3> names() const { return {name, alias, second_alias}; }
};

constexpr std::string_view miopen_log_level = "MIOPEN_LOG_LEVEL";

constexpr std::array table = std::to_array<Entry>({
    {Setting::LogLevel, "FERRULE_LOG_LEVEL", "MIGRAPHX_LOG_LEVEL", Kind::Level,
     "How much is logged. The command's default is info, the library's warn", miopen_log_level},
    {Setting::CacheDir, "FERRULE_CACHE_DIR", "MIOPEN_CUSTOM_CACHE_DIR", Kind::Text,
     "The folder of compiled kernels. The default is ferrule in $XDG_CACHE_HOME or ~/.cache"},
    {Setting::DisableCache, "FERRULE_DISABLE_CACHE", "MIOPEN_DISABLE_CACHE", Kind::Switch,
     "Neither read nor write that folder"},
    {Setting::DisablePasses, "FERRULE_DISABLE_PASSES", "MIGRAPHX_DISABLE_PASSES", Kind::List,
     "Passes to leave out"},
    {Setting::DisableSolvers, "FERRULE_DISABLE_SOLVERS", "", Kind::List,
     "Solvers not to use, by the names that `ferrule compile` prints"},
    {Setting::DisablePointwiseFusion, "FERRULE_DISABLE_POINTWISE_FUSION", "MIGRAPHX_DISABLE_POINTWISE_FUSION",
     Kind::Switch, "Give each operator a step of its own"},
    {Setting::DisableReduceFusion, "FERRULE_DISABLE_REDUCE_FUSION", "MIGRAPHX_DISABLE_REDUCE_FUSION",
     Kind::Switch, "Give each reduction a step of its own"},
    {Setting::RewriteBudget, "FERRULE_REWRITE_BUDGET", "", Kind::Number,
     "Stop rewriting after this many rewrites, to find a wrong one"},
    {Setting::TraceCompile, "FERRULE_TRACE_COMPILE", "MIGRAPHX_TRACE_COMPILE", Kind::Switch,
     "Show the graph after each pass"},
    {Setting::TimePasses, "FERRULE_TIME_PASSES", "MIGRAPHX_TIME_PASSES", Kind::Switch,
     "Show each pass's duration"},
    {Setting::TraceMatches, "FERRULE_TRACE_MATCHES", "MIGRAPHX_TRACE_MATCHES", Kind::Number,
     "Above 0: show each rewrite that fires"},
    {Setting::TraceMatchesFor, "FERRULE_TRACE_MATCHES_FOR", "MIGRAPHX_TRACE_MATCHES_FOR", Kind::Text,
     "Show only the rewrites with this text in the name of their rule or node"},
    {Setting::TraceOnnxParser, "FERRULE_TRACE_ONNX_PARSER", "MIGRAPHX_TRACE_ONNX_PARSER", Kind::Switch,
     "Show each ONNX node as it is imported"},
    {Setting::TraceEval, "FERRULE_TRACE_EVAL", "MIGRAPHX_TRACE_EVAL", Kind::Number,
     "1: show each step of a run and its time. 2: its results in brief too. 3: all their values"},
    {Setting::VerifyAllclose, "FERRULE_VERIFY_ALLCLOSE", "MIGRAPHX_VERIFY_ENABLE_ALLCLOSE", Kind::Switch,
     "`verify` bounds each element even without `--atol` or `--rtol`"},
    {Setting::VerifyDumpDiff, "FERRULE_VERIFY_DUMP_DIFF", "MIGRAPHX_VERIFY_DUMP_DIFF", Kind::Switch,
     "`verify` shows all values of an output that fails, however many"},
    {Setting::GpuCompileParallel, "FERRULE_GPU_COMPILE_PARALLEL", "MIGRAPHX_GPU_COMPILE_PARALLEL",
     Kind::Number, "How many threads compile kernels. The default is all cores"},
    {Setting::GpuDumpSrc, "FERRULE_GPU_DUMP_SRC", "MIGRAPHX_GPU_DUMP_SRC", Kind::Switch,
     "Show the source of each generated kernel"},
    {Setting::GpuDumpPtx, "FERRULE_GPU_DUMP_PTX", "MIGRAPHX_GPU_DUMP_ASM", Kind::Switch,
     "Show the PTX of each generated kernel"},
    {Setting::GpuEmulate, "FERRULE_GPU_EMULATE", "", Kind::Switch,
     "Make `--gpu` run the generated kernels on the host, slowly, for tests"},
    {Setting::GpuDisablePdl, "FERRULE_GPU_DISABLE_PDL", "", Kind::Switch,
     "Start no kernel before the one ahead of it has ended (no programmatic dependent launch)"},
    {Setting::GpuDisableOverlap, "FERRULE_GPU_DISABLE_OVERLAP", "", Kind::Switch,
     "Run the steps of parallel branches one after the other, which takes less scratch memory"},
    {Setting::FindMode, "FERRULE_FIND_MODE", "MIOPEN_FIND_MODE", Kind::Text,
     "NORMAL, FAST, HYBRID, DYNAMIC_HYBRID, TRUST_VERIFY or TRUST_VERIFY_FULL, or its number"},
    {Setting::FindEnforce, "FERRULE_FIND_ENFORCE", "MIOPEN_FIND_ENFORCE", Kind::Text,
     "NONE, DB_UPDATE, SEARCH, SEARCH_DB_UPDATE or DB_CLEAN, or its number"},
    {Setting::VerifyTolerancePct, "FERRULE_TRUST_TOLERANCE_PCT", "MIOPEN_VERIFY_TOLERANCE_PCT", Kind::Number,
     "How many percent slower than its shipped time a solver may be under TRUST_VERIFY (15)"},
    {Setting::ConvImmedFallback, "FERRULE_CONV_IMMED_FALLBACK", "MIOPEN_DEBUG_CONV_IMMED_FALLBACK",
     Kind::Switch, "0 leaves `conv -S 0` only the solvers that a database has times for"},
    {Setting::ConvDirect, "FERRULE_CONV_DIRECT", "MIOPEN_DEBUG_CONV_DIRECT", Kind::Switch,
     "0 excludes the Direct family"},
    {Setting::ConvGemm, "FERRULE_CONV_GEMM", "MIOPEN_DEBUG_CONV_GEMM", Kind::Switch,
     "0 excludes the GEMM family"},
    {Setting::ConvImplicitGemm, "FERRULE_CONV_IMPLICIT_GEMM", "MIOPEN_DEBUG_CONV_IMPLICIT_GEMM", Kind::Switch,
     "0 excludes the Implicit GEMM family"},
    {Setting::ConvWinograd, "FERRULE_CONV_WINOGRAD", "MIOPEN_DEBUG_CONV_WINOGRAD", Kind::Switch,
     "0 excludes the Winograd family"},
    {Setting::ConvFft, "FERRULE_CONV_FFT", "MIOPEN_DEBUG_CONV_FFT", Kind::Switch,
     "0 excludes the FFT family"},
    {Setting::FindOnlySolver, "FERRULE_FIND_ONLY_SOLVER", "MIOPEN_DEBUG_FIND_ONLY_SOLVER", Kind::Text,
     "The only convolution solvers to use: names or numbers, separated by `;`"},
    {Setting::ConvDirectMaxSize, "FERRULE_CONV_DIRECT_MAX_SIZE", "MIOPEN_CONV_DIRECT_MAX_SIZE", Kind::Text,
     "Exclude the Direct family for a result of more elements than this. 0 is no limit"},
    {Setting::SearchCutoff, "FERRULE_SEARCH_CUTOFF", "MIOPEN_SEARCH_CUTOFF", Kind::Switch,
     "Skip naive solvers once the best time is above 5 ms, and imply a size limit for Direct"},
    {Setting::TuningTimeMsMax, "FERRULE_TUNING_TIME_MS_MAX", "MIOPEN_TUNING_TIME_MS_MAX", Kind::Number,
     "The milliseconds that one solver may be tuned for"},
    {Setting::TuningPatience, "FERRULE_TUNING_PATIENCE", "MIOPEN_TUNING_PATIENCE", Kind::Number,
     "Leave a solver after this many configurations without a gain"},
    {Setting::TuningIterationsMax, "FERRULE_TUNING_ITERATIONS_MAX", "MIOPEN_DEBUG_TUNING_ITERATIONS_MAX",
     Kind::Number, "The most configurations of one solver to try"},
    {Setting::GemmWarmupIterations, "FERRULE_GEMM_WARMUP_ITERATIONS", "MIGRAPHX_HIPBLASLT_WARMUP_ITERATIONS",
     Kind::Number, "Untimed calls of each candidate for a matrix product (1)"},
    {Setting::GemmTuningIterations, "FERRULE_GEMM_TUNING_ITERATIONS", "MIGRAPHX_HIPBLASLT_TUNING_ITERATIONS",
     Kind::Number, "Timed calls of each candidate for a matrix product (40)"},
    {Setting::GemmTuning, "FERRULE_GEMM_TUNING", "MIGRAPHX_ENABLE_HIP_GEMM_TUNING", Kind::Switch,
     "Tune matrix products without `--exhaustive-tune`", "MIGRAPHX_ENABLE_GEMM_TUNING"},
    {Setting::BenchmarkingSamples, "FERRULE_BENCHMARKING_SAMPLES", "MIGRAPHX_BENCHMARKING_NRUNS",
     Kind::Number, "Samples of each candidate, of which the least counts. The default follows its time",
     "MIOPEN_TUNING_ITERATIONS"},
    {Setting::BenchmarkingBundle, "FERRULE_BENCHMARKING_BUNDLE", "MIGRAPHX_BENCHMARKING_BUNDLE", Kind::Number,
     "Calls in each such sample"},
    {Setting::SkipBenchmarking, "FERRULE_SKIP_BENCHMARKING", "MIGRAPHX_SKIP_BENCHMARKING", Kind::Switch,
     "Time nothing, whatever else asks for it"},
    {Setting::TraceBenchmarking, "FERRULE_TRACE_BENCHMARKING", "MIGRAPHX_TRACE_BENCHMARKING", Kind::Number,
     "Above 0: show the counts used, each candidate and the winner"},
    {Setting::UserDbPath, "FERRULE_USER_DB_PATH", "MIOPEN_USER_DB_PATH", Kind::Text,
     "The folder of the user's tuning database. The default is ferrule in $XDG_CONFIG_HOME or ~/.config"},
    {Setting::SystemDbPath, "FERRULE_SYSTEM_DB_PATH", "MIOPEN_SYSTEM_DB_PATH", Kind::Text,
     "A folder of exported databases to read in place of the shipped one"},
    {Setting::DisableFindDb, "FERRULE_DISABLE_FIND_DB", "MIOPEN_DEBUG_DISABLE_FIND_DB", Kind::Switch,
     "Neither read nor write the tuning databases"},
    {Setting::ProblemCache, "FERRULE_PROBLEM_CACHE", "MIGRAPHX_PROBLEM_CACHE", Kind::Text,
     "A JSON file of tuning results, read before the databases and kept up to date"},
    {Setting::LogConvCommands, "FERRULE_LOG_CONV_COMMANDS", "MIOPEN_ENABLE_LOGGING_CMD", Kind::Switch,
     "Log a `ferrule conv` command for each convolution of a model"},
});

constexpr std::string_view own_sampling =
    "it tunes MIOpen's own sampling; FERRULE_BENCHMARKING_SAMPLES and FERRULE_TUNING_PATIENCE bound "
    "Ferrule's";

/// What to say of a MIGraphX or MIOpen variable that is no alias, by a part of its name. The first match
/// wins.
constexpr std::array counterparts = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"MLIR_TUNE", "Ferrule has no MLIR; --exhaustive-tune and `ferrule tune` search its solvers"},
    {"MLIR", "Ferrule has no MLIR; FERRULE_DISABLE_SOLVERS chooses among its solvers"},
    {"BENCHMARK_MXR", "`ferrule tune` times the candidates where they will run"},
    {"FOLLOWUP_TOLERANCE", own_sampling},
    {"SKIP_PCT", own_sampling},
    {"CUTOFF_MUL", own_sampling},
    {"INSUFFICIENT_WORKSPACE",
     "Ferrule gives each solver its workspace, so `ferrule db list` has every find"},
    {"USE_GPU_REFERENCE", "`ferrule conv` always verifies on the CPU"},
    {"GEMM_PROVIDER", "it names ROCm's libraries; FERRULE_DISABLE_SOLVERS chooses among Ferrule's solvers"},
    {"DEBUG_CONV", "Ferrule has a switch for each family; FERRULE_DISABLE_SOLVERS excludes single solvers"},
    {"NHWC", "a model's convolutions are always channels-last, as `ferrule compile` shows"},
    {"FULL_DYNAMIC", "any dimension can always be left open, with --dim-param"},
    {"NSTREAMS", "it is for MIGraphX's scheduler; `ferrule compile` shows the order of Ferrule's steps"},
    {"SPLIT_REDUCE",
     "it is for MIGraphX's reduction kernels; `ferrule compile` shows how Ferrule's divide a row"},
    {"FLASH_DECODING", "it is for MIGraphX's attention kernels; `ferrule explain` shows Ferrule's"},
    {"FP32_SOFTMAX", "a softmax always sums in f32, even under --fp16"},
    {"GPU_DEBUG", "it is for ROCm's compiler; FERRULE_GPU_EMULATE runs the kernels with guarded memory"},
    {"GPU_OPTIMIZE", "it is for ROCm's compiler; FERRULE_GPU_DUMP_PTX shows what NVRTC makes"},
    {"8BITS", "FERRULE_TRACE_COMPILE shows the scales of a quantised graph"},
    {"", "Ferrule has no such setting; `ferrule settings` lists those it has"},
});

const Entry& entry_of(Setting setting) {
  const auto* entry = std::ranges::find(table, setting, &Entry::setting);
  FERRULE_ASSERT(entry != table.end());
  return *entry;
}

struct Variable {
  std::string_view name, value;
};

/// Our name wins over the alias. An empty value is no value.
std::optional<Variable> look_up(const Entry& entry) {
  for (std::string_view name : entry.names()) {
    const char* value = std::getenv(std::string(name).c_str());
    if (value && *value) return Variable{name, value};
  }
  return std::nullopt;
}

std::optional<int64_t> position_in(std::initializer_list<std::string_view> words, std::string_view text) {
  const auto same = [](unsigned char lower, unsigned char any) { return lower == std::tolower(any); };
  const auto* found = std::ranges::find_if(words, [&](auto w) { return std::ranges::equal(w, text, same); });
  return found == words.end() ? std::nullopt : std::optional(found - words.begin());
}

std::optional<int64_t> parse_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && number >= 0 ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> parse_switch(std::string_view text) {
  if (position_in({"1", "on", "yes", "true", "enable", "enabled"}, text)) return 1;
  if (position_in({"0", "off", "no", "false", "disable", "disabled"}, text)) return 0;
  return std::nullopt;
}

/// MIOpen counts its default, quiet, fatal, errors, warnings, info, detail and trace.
std::optional<int64_t> parse_miopen_level(std::string_view text) {
  using enum LogLevel;
  constexpr std::array levels = {Warning, None, Error, Error, Warning, Info, Debug, Trace};
  const std::optional<int64_t> number = parse_number(text);
  if (!number || *number >= std::ssize(levels)) return std::nullopt;
  return static_cast<int64_t>(levels.at(*number));
}

int64_t parse(Kind kind, const Variable& variable) {
  const auto require = [&](std::optional<int64_t> number, std::string_view expected) {
    if (!number) fail("{} is {}, but must be {}", variable.name, quote(variable.value), expected);
    return *number;
  };
  switch (kind) {
    case Kind::Switch: return require(parse_switch(variable.value), "1 or 0 (or yes, no, true, false)");
    case Kind::Number: return require(parse_number(variable.value), "a whole number, 0 or more");
    case Kind::Level:
      if (variable.name == miopen_log_level)
        return require(parse_miopen_level(variable.value), "from 0 to 7");
      return require(parse_log_level(variable.value), "none, error, warn, info, debug, trace, or 0 to 5");
    default: FERRULE_UNREACHABLE();
  }
}

void warn_if_unread(std::string_view name) {
  std::vector<std::string> known;
  for (const Entry& entry : table) {
    if (std::ranges::count(entry.names(), name) > 0) return;
    for (const std::string_view other : entry.names()) {
      if (!other.empty() && other.starts_with("FERRULE_") == name.starts_with("FERRULE_"))
        known.emplace_back(other);
    }
  }
  const std::string suggestion = did_you_mean(name, known);
  if (name.starts_with("FERRULE_") && !name.starts_with("FERRULE_TEST_")) {
    log(LogLevel::Warning, "{} is not a setting{}", name,
        suggestion.empty() ? "; `ferrule settings` lists them" : suggestion);
  } else if (name.starts_with("MIGRAPHX_") || name.starts_with("MIOPEN_")) {
    const auto* counterpart =
        std::ranges::find_if(counterparts, [&](const auto& c) { return name.find(c.first) != name.npos; });
    log(LogLevel::Warning, "{} has no effect: {}{}", name, counterpart->second,
        counterpart->first.empty() ? suggestion : "");
  }
}

}  // namespace

bool is_enabled(Setting setting) { return integer_setting(setting).value_or(0) > 0; }

std::optional<int64_t> integer_setting(Setting setting) {
  const Entry& entry = entry_of(setting);
  const auto variable = look_up(entry);
  return variable ? std::optional(parse(entry.kind, *variable)) : std::nullopt;
}

std::optional<std::string> text_setting(Setting setting) {
  const auto variable = look_up(entry_of(setting));
  return variable ? std::optional(std::string(variable->value)) : std::nullopt;
}

std::vector<std::string> list_setting(Setting setting) {
  std::vector<std::string> items(1);
  for (char letter : text_setting(setting).value_or("")) {
    if (letter == ',') {
      items.emplace_back();
    } else if (letter != ' ') {
      items.back() += letter;
    }
  }
  std::erase(items, "");
  return items;
}

std::string_view name_of(Setting setting) { return entry_of(setting).name; }

std::string_view name_in_use(Setting setting) {
  const auto variable = look_up(entry_of(setting));
  return variable ? variable->name : name_of(setting);
}

std::string describe_settings() {
  std::string text = "| Variable | Alias | Kind | Meaning |\n|---|---|---|---|\n";
  for (const Entry& entry : table) {
    std::vector aliases = {entry.alias, entry.second_alias};
    std::erase(aliases, "");
    text += format("| `{}` | {} | {} | {} |\n", entry.name,
                   join(aliases, ", ", [](std::string_view alias) { return format("`{}`", alias); }),
                   kind_names.at(static_cast<size_t>(entry.kind)), entry.meaning);
  }
  return text;
}

std::optional<int64_t> parse_log_level(std::string_view text) {
  if (const auto number = position_in({"0", "1", "2", "3", "4", "5"}, text)) return number;
  if (position_in({"warning"}, text)) text = "warn";
  return position_in({"none", "error", "warn", "info", "debug", "trace"}, text);
}

void check_environment() {
  for (const Entry& entry : table) {
    const auto variable = look_up(entry);
    if (!variable) continue;
    if (entry.kind != Kind::Text && entry.kind != Kind::List) parse(entry.kind, *variable);
    log(LogLevel::Info, "Setting: {}={}", variable->name, quote(variable->value));
  }
  for (char** variable = environ; *variable; ++variable) {
    const std::string_view assignment = *variable;
    warn_if_unread(assignment.substr(0, assignment.find('=')));
  }
}

}  // namespace ferrule
