#include "cli/report/markup.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/printable.hpp"

namespace ferrule::cli {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : printable(text)) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    html += is_markup ? format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return html;
}

std::string figure(double value) {
  if (!(value > 0) || std::isinf(value)) return "0";
  const int decimals = std::max(2 - static_cast<int>(std::floor(std::log10(value * 1.0005))), 0);
  std::string text = format("{:.{}f}", value, decimals);
  for (int64_t at = std::ssize(text) - 3; decimals == 0 && at > 0; at -= 3) text.insert(at, ",");
  return text;
}

std::string duration(double ms) {
  return ms < 1 ? figure(ms * 1000) + " µs" : ms < 1000 ? figure(ms) + " ms" : figure(ms / 1000) + " s";
}

std::string amount(double value, std::string_view unit) {
  if (value < 1000) return format("{:.0f} {}", value, unit);
  constexpr std::string_view prefixes = "kMGTP";
  size_t prefix = 0;
  while ((value /= 1000) >= 1000 && prefix + 1 < prefixes.size()) ++prefix;
  return format("{} {}{}", figure(value), prefixes[prefix], unit);
}

std::string counted(size_t count, std::string_view noun) {
  return format("{} {}{}", count < 1000 ? std::to_string(count) : figure(static_cast<double>(count)), noun,
                count == 1 ? "" : "s");
}

StepKind kind_of(const StepProfile& step) {
  // A group's name starts with its first operator's.
  if (step.group.starts_with("matmul")) return {"product", "Matrix product"};
  if (step.group.starts_with("conv")) return {"conv", "Convolution"};
  if (step.group.starts_with("attention")) return {"attention", "Attention"};
  return {"other", "Other"};
}

std::vector<size_t> slowest_first(const Profile& profile) {
  std::vector<size_t> order(profile.steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](size_t step) { return profile.steps[step].ms; });
  return order;
}

}  // namespace ferrule::cli
