#include "tune/controls.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/settings.hpp"

namespace ferrule {
namespace {

[[noreturn]] void refuse(Setting setting, std::string_view expected) {
  fail("{} is {}, but must be {}", name_in_use(setting), quote(text_setting(setting).value_or("")), expected);
}

std::string assignment(Setting setting) {
  return format("{}={}", name_in_use(setting), text_setting(setting).value_or(""));
}

/// `names` count from 1, and an empty one is no choice.
template <class Enum>
std::optional<Enum> read_choice(Setting setting, std::initializer_list<std::string_view> names) {
  std::optional<std::string> text = text_setting(setting);
  if (!text) return std::nullopt;
  std::ranges::transform(*text, text->begin(), [](unsigned char c) { return std::toupper(c); });
  std::vector<std::string> allowed;
  int number = 0;
  for (const std::string_view name : names) {
    ++number;
    if (name.empty()) continue;
    if (*text == name || *text == std::to_string(number)) return static_cast<Enum>(number);
    allowed.push_back(format("{} ({})", name, number));
  }
  refuse(setting, "one of " + join(allowed));
}

std::optional<uint64_t> read_element_count(Setting setting) {
  const std::optional<std::string> text = text_setting(setting);
  if (!text) return std::nullopt;
  uint64_t count = 0;
  const char* last = text->data() + text->size();
  const auto [end, error] = std::from_chars(text->data(), last, count);
  if (error != std::errc() || end != last) refuse(setting, "a number of elements, or 0 for no limit");
  return count;
}

int read_calls(Setting setting, int usual, int least) {
  constexpr int most = 1'000'000;
  const int64_t calls = integer_setting(setting).value_or(usual);
  if (calls < least || calls > most) refuse(setting, format("from {} to {}", least, most));
  return static_cast<int>(calls);
}

std::vector<std::string_view> read_solver_list(Setting setting) {
  std::vector<std::string_view> names;
  const std::string text = text_setting(setting).value_or("");
  for (size_t begin = 0; (begin = text.find_first_not_of("; ", begin)) != std::string::npos;) {
    const std::string word = text.substr(begin, text.find_first_of("; ", begin) - begin);
    const ConvSolverEntry* entry = find_conv_solver(word);
    if (entry == nullptr) {
      const auto describe = [](const ConvSolverEntry& known) {
        return format("{} ({})", known.name, known.id);
      };
      refuse(setting, "a list of " + join(conv_solver_table(), ", ", describe));
    }
    names.push_back(entry->name);
    begin += word.size();
  }
  return names;
}

Setting switch_of(Family family) {
  switch (family) {
    case Family::Gemm: return Setting::ConvGemm;
    case Family::Direct: return Setting::ConvDirect;
    case Family::Fft: return Setting::ConvFft;
    case Family::Winograd: return Setting::ConvWinograd;
    case Family::ImplicitGemm: return Setting::ConvImplicitGemm;
  }
  FERRULE_UNREACHABLE();
}

/// 0 while the size is symbolic, and for any other solver.
uint64_t direct_result_size(const Solver& solver, const Problem& problem) {
  const auto* conv = problem.as<ConvProblem>();
  if (conv == nullptr || family_of(solver) != Family::Direct) return 0;
  return product(conv->result_shape()).constant().value_or(0);
}

}  // namespace

std::optional<Family> family_of(const Solver& solver) {
  const ConvSolverEntry* entry = find_conv_solver(solver.name());
  return entry != nullptr ? std::optional(entry->family) : std::nullopt;
}

Controls::Controls()
    : mode(read_choice<FindMode>(Setting::FindMode, {"NORMAL", "FAST", "HYBRID", "", "DYNAMIC_HYBRID",
                                                     "TRUST_VERIFY", "TRUST_VERIFY_FULL"})),
      enforce(read_choice<FindEnforce>(Setting::FindEnforce,
                                       {"NONE", "DB_UPDATE", "SEARCH", "SEARCH_DB_UPDATE", "DB_CLEAN"})
                  .value_or(FindEnforce::None)),
      cutoff(is_enabled(Setting::SearchCutoff)),
      trace(is_enabled(Setting::TraceBenchmarking)),
      tuning_ms(integer_setting(Setting::TuningTimeMsMax)),
      patience(integer_setting(Setting::TuningPatience)),
      most_configurations(integer_setting(Setting::TuningIterationsMax)),
      gemm_cold_calls(read_calls(Setting::GemmWarmupIterations, 1, 0)),
      gemm_hot_calls(read_calls(Setting::GemmTuningIterations, 40, 1)),
      samples(read_calls(Setting::BenchmarkingSamples, 0, 0)),
      bundle(read_calls(Setting::BenchmarkingBundle, 0, 0)),
      disabled_(list_setting(Setting::DisableSolvers)),
      only_(read_solver_list(Setting::FindOnlySolver)),
      direct_limit_(read_element_count(Setting::ConvDirectMaxSize)) {}

std::optional<std::string> Controls::exclusion(const Solver& solver, const Problem& problem) const {
  if (std::ranges::count(disabled_, solver.name()) > 0)
    return assignment(Setting::DisableSolvers) + " names it";
  const std::optional<Family> family = family_of(solver);
  if (!family) return std::nullopt;
  if (integer_setting(switch_of(*family)) == 0) {
    return format("{} turns the {} family off", assignment(switch_of(*family)), name_of(*family));
  }
  if (!only_.empty() && std::ranges::count(only_, solver.name()) == 0)
    return assignment(Setting::FindOnlySolver) + " leaves it out";
  const uint64_t size = direct_result_size(solver, problem);
  if (direct_limit_.value_or(0) != 0 && size > *direct_limit_) {
    return format("{} turns the Direct family off for a result of {} elements",
                  assignment(Setting::ConvDirectMaxSize), size);
  }
  return std::nullopt;
}

bool Controls::is_over_implied_limit(const Solver& solver, const Problem& problem) const {
  return cutoff && !direct_limit_ && direct_result_size(solver, problem) > implied_direct_limit;
}

}  // namespace ferrule
