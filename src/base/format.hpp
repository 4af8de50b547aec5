#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace ferrule {

/// fmt's engine is compiled once, behind this call: sources stay quick to build and nothing links to libfmt.
std::string format_erased(fmt::string_view pattern, fmt::format_args args);

template <class... Args>
std::string format(fmt::format_string<Args...> pattern, Args&&... args) {
  return format_erased(pattern, fmt::make_format_args(args...));
}

template <class Range, class Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text.append(before).append(show(item));
    before = separator;
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) { return ferrule::format("{}", item); });
}

/// Users' text in double quotes, with quotes, backslashes and control characters escaped.
std::string quote(std::string_view text);

}  // namespace ferrule
