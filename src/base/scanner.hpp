#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ferrule {

/// Reads the tokens of a short literal, skipping white space. A call that does not match consumes nothing.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool at_end() { return skip_space().empty(); }

  bool take(std::string_view token) {
    if (!skip_space().starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<int64_t> integer() {
    int64_t value = 0;
    skip_space();
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc()) return std::nullopt;
    rest_ = {end, rest_.end()};
    return value;
  }

  /// The text between a pair of single or double quotes.
  std::optional<std::string_view> quoted() {
    if (at_end() || (rest_[0] != '\'' && rest_[0] != '"')) return std::nullopt;
    const size_t close = rest_.find(rest_[0], 1);
    if (close == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(1, close - 1);
    rest_.remove_prefix(close + 1);
    return text;
  }

  /// `open item, item close`, where a last comma is allowed. `item` says whether it matched. Unlike the calls
  /// above, this may have consumed text when it fails.
  bool sequence(std::string_view open, std::string_view close, auto item) {
    if (!take(open)) return false;
    while (!take(close)) {
      if (!item()) return false;
      if (!take(",")) return take(close);
    }
    return true;
  }

 private:
  std::string_view skip_space() {
    while (!rest_.empty() && std::string_view(" \t\r\n").find(rest_[0]) != std::string_view::npos) {
      rest_.remove_prefix(1);
    }
    return rest_;
  }

  std::string_view rest_;
};

}  // namespace ferrule
