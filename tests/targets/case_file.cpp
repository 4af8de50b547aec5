#include "case_file.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "base/error.hpp"

namespace ferrule {
namespace {

using Lines = std::vector<std::string>;

Lines words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

void expand_loops(const std::string& line, Lines& lines) {
  if (!line.starts_with("for ")) return lines.push_back(line);
  const size_t colon = line.find(": ");
  const Lines head = words_of(line.substr(0, colon));
  if (colon == std::string::npos || head.size() < 4 || head[2] != "in") fail("malformed loop: {}", line);
  for (size_t i = 3; i < head.size(); ++i) {
    expand_loops(replaced(line.substr(colon + 2), "$" + head[1], head[i]), lines);
  }
}

Bindings read_sizes(const std::string& text) {
  Bindings sizes;
  for (const std::string& word : words_of(text)) {
    const size_t equals = word.find('=');
    sizes[word.substr(0, equals)] = std::stoll(word.substr(equals + 1));
  }
  return sizes;
}

/// What follows `keyword` on the first line that starts with it.
std::optional<std::string> find_setting(const Lines& lines, const std::string& keyword) {
  const auto line =
      std::ranges::find_if(lines, [&](const auto& text) { return text.starts_with(keyword + " "); });
  return line == lines.end() ? std::nullopt : std::optional(line->substr(keyword.size() + 1));
}

DType read_dtype(const std::string& name) {
  const std::optional<DType> dtype = parse_dtype(name);
  if (!dtype) fail("{} is not a type", quote(name));
  return *dtype;
}

Case in_type(const Lines& lines, const std::string& type) {
  Case result;
  if (type.starts_with("as_")) {
    result.precision = read_dtype(type.substr(3));
  } else if (type != "tf32") {
    result.dtype = read_dtype(type);
  }
  result.fast_math = type == "tf32" || result.precision || is_narrow_float(result.dtype);

  for (const std::string& generic : lines) {
    const std::string line = replaced(generic, "$T", std::string(name_of(result.dtype)));
    const std::string keyword = line.substr(0, line.find(' '));
    const std::string rest = line.substr(std::min(keyword.size() + 1, line.size()));
    if (keyword == "sizes") {
      result.sizes.push_back(read_sizes(rest));
    } else if (keyword == "given") {
      result.given[rest.substr(1, rest.find(' ') - 1)] = rest.substr(rest.find('=') + 1);
    } else if (keyword == "fails") {
      result.failure = rest;
    } else if (keyword == "exact") {
      result.is_exact = true;
    } else if (keyword == "short_inputs") {
      result.has_short_inputs = true;
    } else if (keyword != "types" && keyword != "emulate") {
      result.graph += line + "\n";
    }
  }
  if (result.sizes.empty()) result.sizes.emplace_back();
  return result;
}

void add_cases(const std::string& name, const Lines& lines, std::vector<Case>& cases) {
  const Lines types = words_of(find_setting(lines, "types").value_or("f32"));
  const Lines emulated = words_of(find_setting(lines, "emulate").value_or(types.at(0)));
  for (const std::string& type : types) {
    Case& added = cases.emplace_back(in_type(lines, type));
    added.name = format("{}_{}", name, type);
    added.is_emulated = std::ranges::count(emulated, type) > 0;
  }
}

}  // namespace

std::vector<Case> read_cases(const std::string& folder) {
  const std::set<std::filesystem::path> files(std::filesystem::directory_iterator(folder), {});
  std::vector<Case> cases;
  for (const std::filesystem::path& file : files) {
    std::vector<std::pair<std::string, Lines>> sections;
    std::ifstream stream(file);
    for (std::string line; std::getline(stream, line);) {
      if (line.starts_with("case ")) {
        sections.emplace_back(format("{}_{}", file.stem().string(), line.substr(5)), Lines());
      } else if (!sections.empty()) {
        expand_loops(line, sections.back().second);
      }
    }
    for (const auto& [name, lines] : sections) add_cases(name, lines, cases);
  }
  return cases;
}

}  // namespace ferrule
