#pragma once

#include <string>
#include <string_view>

namespace ferrule {

/// Valid UTF-8 that only shows: each byte of a control character, of a mark that turns the direction of
/// writing, or of no character at all, is spelled `\xHH`.
std::string printable(std::string_view text);

/// At most `most` characters of printable text, of which the last is then an ellipsis.
std::string shortened(std::string_view text, size_t most);

}  // namespace ferrule
