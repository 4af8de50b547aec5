#include "ops/text/tokens.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace ferrule {
namespace {

/// The parser recurses into brackets.
constexpr int deepest_nesting = 200;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

/// Undoes `quote` at the start of `text`, and drops that part. Nothing if it is malformed.
std::optional<std::string> take_quoted(std::string_view& text) {
  std::string plain;
  for (size_t i = 1; i < text.size() && text[i] != '\n'; ++i) {
    if (text[i] == '"') {
      text.remove_prefix(i + 1);
      return plain;
    }
    if (text[i] != '\\') {
      plain += text[i];
    } else if (i + 1 < text.size() && is_one_of(text[i + 1], "\"\\")) {
      plain += text[++i];
    } else {
      if (i + 4 > text.size() || text[i + 1] != 'x') break;
      uint8_t byte = 0;
      if (std::from_chars(&text[i + 2], text.data() + i + 4, byte, 16).ptr != text.data() + i + 4) break;
      plain += static_cast<char>(byte);
      i += 3;
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_word(std::string_view name) {
  return !name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, is_word_character);
}

bool Tokens::next_statement() {
  tokens_.clear();
  position = 0;
  int depth = 0;
  while (!rest_.empty() && (rest_[0] != '\n' || depth > 0 || tokens_.empty())) {
    const char c = rest_[0];
    if (tokens_.empty()) {
      line_ = next_line_;
      node_name_.clear();
    }
    if (c == '#') {
      scan_comment();
    } else if (is_one_of(c, " \t\r\n")) {
      next_line_ += c == '\n' ? 1 : 0;
      rest_.remove_prefix(1);
    } else {
      depth += int{is_one_of(c, "([{")} - int{is_one_of(c, ")]}")};
      if (depth > deepest_nesting) fail("brackets nest more than {} deep", deepest_nesting);
      tokens_.push_back(scan_token());
    }
  }
  tokens_.emplace_back();
  return tokens_.size() > 1;
}

void Tokens::scan_comment() {
  std::string_view comment = rest_.substr(0, rest_.find('\n'));
  rest_.remove_prefix(comment.size());
  comment.remove_prefix(std::min(comment.find_first_not_of("# "), comment.size()));
  if (comment.starts_with('"')) node_name_ = take_quoted(comment).value_or("");
}

Token Tokens::scan_token() {
  if (rest_[0] == '"') {
    std::optional<std::string> plain = take_quoted(rest_);
    if (!plain) fail("a quoted text is not closed, or has an escape other than \\\", \\\\ and \\xHH");
    return {Token::Kind::Quoted, std::move(*plain)};
  }
  Token::Kind kind = Token::Kind::Mark;
  size_t length = rest_.starts_with("->") || rest_.starts_with(">=") ? 2 : 1;
  if (is_word_character(rest_[0])) {
    kind = is_digit(rest_[0]) ? Token::Kind::Number : Token::Kind::Word;
    const auto continues = [&](char c, char before) {
      if (is_word_character(c)) return true;
      return kind == Token::Kind::Number && (c == '.' || (is_one_of(c, "+-") && is_one_of(before, "eE")));
    };
    while (length < rest_.size() && continues(rest_[length], rest_[length - 1])) ++length;
  }
  Token token{kind, std::string(rest_.substr(0, length))};
  rest_.remove_prefix(length);
  return token;
}

bool Tokens::sees(std::string_view text, size_t ahead) const {
  return peek(ahead).kind != Token::Kind::Quoted && peek(ahead).text == text;
}

bool Tokens::accept(std::string_view text) {
  const bool seen = sees(text);
  if (seen) ++position;
  return seen;
}

void Tokens::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(quote(text));
}

std::string Tokens::take(Token::Kind kind, std::string_view what) {
  if (peek().kind != kind) fail_expecting(what);
  return tokens_[position++].text;
}

std::string Tokens::take_name(std::string_view what) {
  return take(peek().kind == Token::Kind::Quoted ? Token::Kind::Quoted : Token::Kind::Word, what);
}

void Tokens::fail_expecting(std::string_view what) const {
  fail("expected {} but found {}", what, peek().kind == Token::Kind::End ? "the end" : quote(peek().text));
}

}  // namespace ferrule
