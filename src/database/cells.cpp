#include "database/cells.hpp"

#include <iconv.h>

#include <algorithm>

namespace ferrule::database {
namespace {

/// Spreadsheets take an apostrophe to mean that text follows. One that is part of the text needs another.
bool needs_apostrophe(std::string_view text) {
  const size_t first = text.find_first_not_of('\'');
  return first != text.npos && std::string_view("=+-@").find(text[first]) != text.npos;
}

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
}

std::optional<std::string> take_quoted(std::string_view& line) {
  std::string cell;
  while (true) {
    const size_t close = line.find('"', 1);
    if (close == line.npos) return std::nullopt;
    cell += line.substr(1, close - 1);
    line.remove_prefix(close + 1);
    if (!line.starts_with('"')) break;
    cell += '"';
  }
  skip_spaces(line);
  return cell;
}

std::string take_bare(std::string_view& line, char delimiter) {
  const std::string_view cell = line.substr(0, line.find(delimiter));
  line.remove_prefix(cell.size());
  return std::string(cell.substr(0, cell.find_last_not_of(' ') + 1));
}

}  // namespace

std::string as_utf8(std::string_view bytes) {
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return std::string(bytes);
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1)) return std::string(bytes);
  std::string text(bytes.size() * 2, '\0');
  char *in = const_cast<char*>(bytes.data()), *out = text.data();
  size_t in_left = bytes.size(), out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  // What could not be converted spoils its line, so that the reader does not take the part before for the
  // whole.
  return in_left == 0 ? text : text + "\xff";
}

std::string_view take_line(std::string_view& text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const std::string_view line(text.begin(),
                              std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

std::optional<std::vector<std::string>> split_cells(std::string_view line, char delimiter) {
  std::vector<std::string> cells;
  for (; !line.empty(); line.remove_prefix(line.empty() ? 0 : 1)) {
    skip_spaces(line);
    auto cell = line.starts_with('"') ? take_quoted(line) : take_bare(line, delimiter);
    if (!cell || (!line.empty() && line[0] != delimiter)) return std::nullopt;
    if (cell->starts_with('\'') && needs_apostrophe(*cell)) cell->erase(0, 1);
    cells.push_back(std::move(*cell));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

std::string as_cell(std::string_view text) {
  std::string cell = needs_apostrophe(text) ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  const bool is_bare = cell.find('"') == cell.npos && !cell.starts_with(' ') && !cell.ends_with(' ') &&
                       !cell.starts_with("\xef\xbb\xbf");
  return is_bare ? cell : '"' + cell + '"';
}

}  // namespace ferrule::database
