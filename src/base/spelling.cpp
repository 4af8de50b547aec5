#include "base/spelling.hpp"

#include <algorithm>
#include <cctype>

namespace ferrule {
namespace {

bool same_letter(unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); }

/// Insertions, deletions, replacements and swaps of neighbours. Case is ignored.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> d(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      d[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      const size_t replacement = same_letter(a[i - 1], b[j - 1]) ? 0 : 1;
      d[i][j] = std::min({d[i - 1][j] + 1, d[i][j - 1] + 1, d[i - 1][j - 1] + replacement});
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1])) {
        d[i][j] = std::min(d[i][j], d[i - 2][j - 2] + 1);
      }
    }
  }
  return d.back().back();
}

}  // namespace

std::string did_you_mean(std::string_view word, const std::vector<std::string>& names) {
  constexpr size_t longest_word = 256;  // The distance takes quadratic time and memory.
  if (word.size() > longest_word) return "";
  size_t bound = std::clamp<size_t>(word.size() / 3, 1, 5) + 1;
  const std::string* nearest = nullptr;
  for (const std::string& name : names) {
    if (word.size() >= name.size() + bound || name.size() >= word.size() + bound) continue;
    if (const size_t distance = edit_distance(word, name); distance < bound) {
      bound = distance;
      nearest = &name;
    }
  }
  return nearest ? "; did you mean " + *nearest + "?" : "";
}

}  // namespace ferrule
