// Splits a command line among flags that are described as data. CLI11 stays behind this header.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ferrule::cli {

using Words = std::vector<std::string>;

using Take = std::function<void(const Words&)>;

struct Flag {
  /// "-n,--iterations". A name without dashes takes the words that follow no flag.
  std::string names;
  /// How the help shows the value. Empty for a switch. With "..." at its end, the flag takes every word up to
  /// the next flag, and may be repeated. In brackets, as "[NAME...]", it is one empty word if left out.
  std::string value;
  /// Empty for a flag that the help leaves out.
  std::string help;
  /// Called once if the flag is given, in the order in which the flags are listed. An InputError gets the
  /// flag's name put before it.
  Take take;
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

struct ParsedWords {
  /// The help text, if it was asked for. No flag has been taken then.
  std::string help;
  Words unrecognised;
};

ParsedWords parse_words(const std::string& command, const std::string& purpose,
                        const std::vector<FlagGroup>& groups, Words words);

}  // namespace ferrule::cli
