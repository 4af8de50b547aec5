// Results go to stdout and to the files that the flags name. Everything else is a log line.
#pragma once

#include "cli/options.hpp"

namespace ferrule::cli {

void print_text(std::string_view text);

template <class... Args>
void print(fmt::format_string<Args...> pattern, Args&&... args) {
  print_text(format_erased(pattern, fmt::make_format_args(args...)) + '\n');
}

/// A user's name as it is, or quoted if it would not read as itself.
std::string shown(std::string_view name);
/// With line breaks, and all else that a terminal would obey, spelled as escapes.
std::string one_line(std::string_view text);
/// The element at a flat position, with the digits that tell it from its neighbours in its type.
std::string element_text(const Tensor& tensor, int64_t position);
/// "{1, 2, ...}".
std::string elements_text(const Tensor& tensor, int64_t most = INT64_MAX);

/// To the file of -o, or else to stdout.
void emit_text(std::string_view text, const Options& options);

}  // namespace ferrule::cli
