#include "database/export_format.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.hpp"
#include "base/scanner.hpp"
#include "database/cells.hpp"

namespace ferrule::database {
namespace {

using Cells = std::vector<std::string>;

constexpr std::string_view version_prefix = "# ferrule tuning format";
constexpr int format_version = 1;

std::string lowered(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

[[noreturn]] void refuse(const char* name, const std::string& cell, std::string_view expected) {
  fail("{} is {}, but must be {}", name, quote(cell.substr(0, 60)), expected);
}

template <class Number>
bool parse_number(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

void parse_field(const char* /*name*/, const std::string& cell, std::string& text) { text = cell; }

void parse_field(const char* name, const std::string& cell, bool& flag) {
  const std::string word = lowered(cell);
  flag = word == "yes" || word == "true" || word == "1";
  if (!flag && word != "no" && word != "false" && word != "0") refuse(name, cell, "yes or no");
}

void parse_field(const char* name, const std::string& cell, double& number) {
  std::string text = cell;
  if (const size_t comma = text.find(','); comma != text.npos) {
    const bool may_be_thousands = comma <= 3 && text.size() == comma + 4 && text[0] != '0';
    if (may_be_thousands)
      refuse(name, cell, "written with a point: its comma could mark decimals or thousands");
    text[comma] = '.';
  }
  if (!parse_number(text, number)) refuse(name, cell, "a number such as 0.25");
}

void parse_field(const char* name, const std::string& cell, std::signed_integral auto& number) {
  const std::string_view digits =
      std::string_view(cell).substr(0, cell.size() - (cell.ends_with(".0") ? 2 : 0));
  if (!parse_number(digits, number)) refuse(name, cell, "a whole number in plain digits");
}

/// Columns are found by name, so they may be moved and others added.
struct Header {
  char delimiter = '\t';
  size_t width = 0;
  std::array<size_t, field_names.size()> columns = {};
};

std::optional<Header> parse_header(std::string_view line) {
  for (const char delimiter : {'\t', ',', ';'}) {
    Cells names = split_cells(line, delimiter).value_or(Cells());
    for (std::string& name : names) name = lowered(name);
    if (std::ranges::count(names, "device") == 0 || std::ranges::count(names, "problem") == 0) continue;
    Header header = {delimiter, names.size()};
    for (size_t field = 0; field < field_names.size(); ++field) {
      const auto count = std::ranges::count(names, field_names[field]);
      if (count != 1)
        fail("the header has {} column {}", count == 0 ? "no" : "more than one", field_names[field]);
      header.columns[field] = std::ranges::find(names, field_names[field]) - names.begin();
    }
    return header;
  }
  return std::nullopt;
}

Record parse_record(Cells cells, const Header& header) {
  if (cells.size() > header.width)
    fail("it has {} fields, but the header has {}", cells.size(), header.width);
  cells.resize(header.width);
  Record record;
  for_each_field(record, [&](int field, auto& value) {
    parse_field(field_names[field], cells[header.columns[field]], value);
  });
  if (const auto flaw = flaw_of(record)) fail("{}", *flaw);
  return record;
}

/// A title or a comment fills one cell. Nothing that could be a record is ever skipped.
bool is_remark(const Cells& cells, bool is_above_header) {
  return cells.empty() || (cells.size() == 1 && (is_above_header || cells[0].starts_with('#')));
}

void check_version(std::string_view line) {
  Scanner scanner(line);
  scanner.take("\"");
  if (!scanner.take(version_prefix)) return;
  const auto version = scanner.integer();
  if (!version) fail("the format's number is missing");
  if (*version > format_version)
    fail("format {} is from a newer Ferrule; this one knows format {}", *version, format_version);
}

}  // namespace

std::string export_text(const Records& records) {
  std::string text = ferrule::format("{} {}\n{}\n", version_prefix, format_version, join(field_names, "\t"));
  for (const Record& r : records) {
    text += format("{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\n", as_cell(r.device), as_cell(r.problem),
                   as_cell(r.solver), as_cell(r.library), r.solver_version, as_cell(r.configuration), r.ms,
                   r.workspace_bytes, r.is_tuned ? "yes" : "no");
  }
  return text;
}

Records parse_export(std::string_view bytes, const std::string& name) {
  const std::string text = as_utf8(bytes);
  Records records;
  std::optional<Header> header;
  std::string_view header_line;
  int64_t number = 0;
  try {
    for (std::string_view rest = text; !rest.empty();) {
      ++number;
      const std::string_view line = take_line(rest);
      // Exports that were joined into one file repeat the header.
      if (header && line == header_line) continue;
      if (!header && (header = parse_header(line))) {
        header_line = line;
        continue;
      }
      auto cells = split_cells(line, header.value_or(Header()).delimiter);
      if (!header && !cells) cells = Cells{std::string(line)};
      if (!cells) fail("a quote is not closed, or text follows it");
      if (!header || is_remark(*cells, false)) check_version(line);
      if (is_remark(*cells, !header)) continue;
      if (!header) fail("expected the header that `ferrule db export` writes: {}", join(field_names));
      records.push_back(parse_record(std::move(*cells), *header));
    }
  } catch (const InputError& error) {
    fail("{}: line {}: {}", name, number, error.what());
  }
  if (!header)
    fail("{}: is neither a tuning database nor an export: no line is the header ({})", name,
         join(field_names));
  return records;
}

}  // namespace ferrule::database
