// Lines of delimited text, as editors and spreadsheets save them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::database {

/// UTF-16 is converted; anything else is taken to be UTF-8 already.
std::string as_utf8(std::string_view bytes);

/// Takes the first line off `text`, without its byte-order mark and its LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

/// Without their quotes and the spaces around them, nor the empty cells at the end. Empty if a quote is out
/// of place.
std::optional<std::vector<std::string>> split_cells(std::string_view line, char delimiter);

/// A cell of a tab-separated line that `split_cells` reads back as `text`, and no spreadsheet as a formula.
std::string as_cell(std::string_view text);

}  // namespace ferrule::database
