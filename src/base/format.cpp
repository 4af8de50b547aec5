#define FMT_HEADER_ONLY
#include "base/format.hpp"

#include <fmt/format.h>

#include "base/printable.hpp"

namespace ferrule {

std::string format_erased(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return printable(quoted + '"');
}

}  // namespace ferrule
