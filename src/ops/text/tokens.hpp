// The words of the text form, a statement at a time.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule {

/// Whether a name can be written without quotes.
bool is_word(std::string_view name);

/// Nothing unless the whole text is a number that fits in a T.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

struct Token {
  enum class Kind { Word, Number, Quoted, Mark, End };
  Kind kind = Kind::End;
  /// Without quotes or escapes.
  std::string text;
};

class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) {}

  /// Moves to the next statement, if there is one.
  bool next_statement();
  /// Where the statement starts, from 1.
  int line() const { return line_; }
  /// The quoted text of the statement's comment.
  const std::string& node_name() const { return node_name_; }

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(position + ahead, tokens_.size() - 1)];
  }
  /// These three match a word or a mark.
  bool sees(std::string_view text, size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  /// `what` describes the token, for the error when there is another.
  std::string take(Token::Kind kind, std::string_view what);
  /// A word or a quoted text.
  std::string take_name(std::string_view what);
  [[noreturn]] void fail_expecting(std::string_view what) const;

  /// Calls `item` for each comma-separated item up to the mark `close`, and takes that mark.
  void list(std::string_view close, auto item) {
    if (accept(close)) return;
    do item();
    while (accept(","));
    expect(close);
  }

  /// Of the next token in the statement.
  size_t position = 0;

 private:
  Token scan_token();
  void scan_comment();

  std::string_view rest_;
  int line_ = 0, next_line_ = 1;
  std::vector<Token> tokens_;
  std::string node_name_;
};

}  // namespace ferrule
