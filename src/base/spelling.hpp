#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferrule {

/// "; did you mean NAME?" for the name that `word` most likely misspells, or nothing if none is close.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& names);

}  // namespace ferrule
