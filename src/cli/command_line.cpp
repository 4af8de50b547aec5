#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>
#include <utility>

#include "base/error.hpp"

namespace ferrule::cli {
namespace {

// CLI11 splits a word like "[1,2]" at its commas, unless something stands before the bracket.
constexpr char shield = '\x01';

void add_shield(std::string& word) {
  const size_t value = word.starts_with("--") ? word.find('=') + 1 : 0;
  if (word[value] == '[') word.insert(value, 1, shield);
}

Words without_shields(Words words) {
  for (std::string& word : words) std::erase(word, shield);
  return words;
}

/// CLI11 keeps `!` for negations, so this short name is respelled before CLI11 sees it.
constexpr std::string_view bang = "-!,";

void fill_in_empty_value(const std::string& flag, Words& words) {
  for (auto word = words.begin(); (word = std::find(word, words.end(), flag)) != words.end();) {
    ++word;
    if (word == words.end() || word->starts_with('-')) word = words.insert(word, std::string(1, shield));
  }
}

CLI::Option* declare(CLI::App& app, Flag flag, Words& words) {
  if (flag.names.starts_with(bang)) {
    flag.names.erase(0, bang.size());
    flag.help += "; also -!";
    std::ranges::replace(words, "-!", flag.names);
  }
  // CLI11 would take a mutable string for the place to store the flag's value.
  if (flag.value.empty()) return app.add_flag(flag.names, std::as_const(flag.help))->disable_flag_override();
  CLI::Option* option = app.add_option(flag.names)->description(flag.help)->option_text(flag.value);
  if (flag.value.starts_with('[')) fill_in_empty_value(flag.names, words);
  if (flag.value.ends_with("...") || flag.value.ends_with("...]"))
    return option->expected(1, -1)->allow_extra_args()->take_all();
  return option->take_last();
}

}  // namespace

ParsedWords parse_words(const std::string& command, const std::string& purpose,
                        const std::vector<FlagGroup>& groups, Words words) {
  CLI::App app(purpose, command);
  app.allow_extras();
  app.get_formatter()->column_width(34);
  std::vector<std::pair<const Flag*, const CLI::Option*>> options;
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) {
      options.emplace_back(&flag, declare(app, flag, words)->group(flag.help.empty() ? "" : group.title));
    }
  }

  std::ranges::for_each(words, add_shield);
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return {.help = app.help()};
  } catch (const CLI::ParseError& error) {
    fail("{}; see `{} --help`", error.what(), command);
  }

  for (const auto& [flag, option] : options) {
    if (option->count() == 0) continue;
    try {
      flag->take(without_shields(option->reduced_results()));
    } catch (const InputError& error) {
      fail("{}: {}", flag->names.substr(flag->names.find(',') + 1), error.what());
    }
  }
  Words unrecognised = without_shields(app.remaining());
  std::erase(unrecognised, "--");
  return {.unrecognised = unrecognised};
}

}  // namespace ferrule::cli
