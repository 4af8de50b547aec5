#include "cli/flag_values.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/scanner.hpp"

namespace ferrule::cli {
namespace {

bool take_key(Scanner& scanner, std::string_view key) {
  return (scanner.take(key) || scanner.take(format("\"{}\"", key)) || scanner.take(format("'{}'", key))) &&
         scanner.take(":");
}

bool take_size(Scanner& scanner, int64_t& size) {
  size = scanner.integer().value_or(-1);
  return size >= 0;
}

bool take_range(Scanner& scanner, Interval& range) {
  if (const auto size = scanner.integer()) {
    range = {*size, *size};
    return *size >= 0;
  }
  range = {.min = 1};
  // Optimal sizes are hints, and one program serves every size alike.
  int64_t optimal = 0;
  const auto entry = [&] {
    if (take_key(scanner, "min")) return take_size(scanner, range.min);
    if (take_key(scanner, "max")) return take_size(scanner, range.max);
    return take_key(scanner, "optimals") &&
           scanner.sequence("[", "]", [&] { return take_size(scanner, optimal); });
  };
  if (!scanner.sequence("{", "}", entry)) return false;
  if (range.min > range.max) fail("min {} is above max {}", range.min, range.max);
  return true;
}

}  // namespace

int64_t parse_integer(const std::string& word, Interval allowed) {
  Scanner scanner(word);
  const auto value = scanner.integer();
  if (value && scanner.at_end() && *value >= allowed.min && *value <= allowed.max) return *value;
  if (allowed.max == Interval().max) fail("{} is not a whole number of {} or more", quote(word), allowed.min);
  fail("{} is not a whole number from {} to {}", quote(word), allowed.min, allowed.max);
}

double parse_milliseconds(const std::string& word) {
  const std::map<std::string_view, double> units = {{"", 1e3},   {"ms", 1},     {"s", 1e3},
                                                    {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}};
  char* end = nullptr;
  const double number = std::strtod(word.c_str(), &end);
  const auto unit = units.find(end);
  if (unit == units.end() || number <= 0 || !std::isfinite(number * unit->second)) {
    fail("{} is not a time above 0, like 500ms, 60s, 5m or 1h", quote(word));
  }
  return number * unit->second;
}

double parse_tolerance(const std::string& word) {
  char* end = nullptr;
  const double value = std::strtod(word.c_str(), &end);
  if (word.empty() || *end != '\0' || std::isnan(value) || value < 0) {
    fail("{} is not a number of 0 or more", quote(word));
  }
  return value;
}

Interval parse_range(const std::string& word) {
  Scanner scanner(word);
  Interval range;
  if (!take_range(scanner, range) || !scanner.at_end()) {
    fail(R"({} is neither a size nor a range like "{{min:1,max:8}}", in quotes)", quote(word));
  }
  return range;
}

std::vector<Interval> parse_ranges(const std::string& word) {
  Scanner scanner(word);
  std::vector<Interval> ranges;
  if (!scanner.sequence("[", "]", [&] { return take_range(scanner, ranges.emplace_back()); }) ||
      !scanner.at_end()) {
    fail(R"({} is not a shape like "[{{min:1,max:8}},3,224,224]", in quotes)", quote(word));
  }
  return ranges;
}

std::map<std::string, Words> parse_named_lists(const Words& words) {
  std::map<std::string, Words> lists;
  Words* current = nullptr;
  for (const std::string& word : words) {
    if (word.starts_with('@')) {
      const auto [list, is_new] = lists.try_emplace(word.substr(1));
      if (!is_new) fail("{} is given twice", quote(word));
      current = &list->second;
    } else if (current) {
      current->push_back(word);
    } else {
      fail("a name with @ must come before {}, as in `@NAME 8`", quote(word));
    }
  }
  return lists;
}

}  // namespace ferrule::cli
