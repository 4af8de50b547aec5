// The syntax of flags' values. Whatever does not fit is an InputError that shows the right form.
#pragma once

#include <map>

#include "cli/command_line.hpp"
#include "sym/dim.hpp"

namespace ferrule::cli {

int64_t parse_integer(const std::string& word, Interval allowed);
/// "60s", "500ms", "1.5m", "2h", or seconds alone.
double parse_milliseconds(const std::string& word);
double parse_tolerance(const std::string& word);
/// "8", or "{min:1,max:8,optimals:[1,4]}".
Interval parse_range(const std::string& word);
/// "[{min:1,max:8},3,224,224]".
std::vector<Interval> parse_ranges(const std::string& word);
/// "@a 1 2 @b 3".
std::map<std::string, Words> parse_named_lists(const Words& words);

template <class Field>
Take integer(Field& field, Interval allowed) {
  return
      [&field, allowed](const Words& words) { field = static_cast<Field>(parse_integer(words[0], allowed)); };
}

}  // namespace ferrule::cli
