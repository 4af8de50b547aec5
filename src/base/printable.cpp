#include "base/printable.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/format.hpp"

namespace ferrule {
namespace {

constexpr auto unprintable_ranges = std::to_array<std::pair<char32_t, char32_t>>({
    {0x00, 0x1f},          // Controls.
    {0x7f, 0x9f},          // More controls, which terminals obey too.
    {0x61c, 0x61c},        // A mark of direction.
    {0x200e, 0x200f},      // Two more.
    {0x2028, 0x202e},      // Line breaks, and overrides of direction.
    {0x2066, 0x2069},      // Isolates of direction.
    {0xd800, 0xdfff},      // Surrogates.
    {0xfffe, 0xffff},      // Not allowed in XML.
    {0x110000, 0x1fffff},  // Beyond Unicode.
});

bool continues(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

/// The bytes of the first character, or 0 if it is not a printable one.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const int ones = std::countl_one(lead);
  const size_t length = std::max(ones, 1);
  if (ones == 1 || ones > 4 || text.size() < length) return 0;
  char32_t code = lead & (0x7f >> ones);
  for (const char byte : text.substr(1, length - 1)) {
    if (!continues(byte)) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 5> least_of_length = {0, 0, 0x80, 0x800, 0x10000};
  const auto holds = [&](const auto& range) { return range.first <= code && code <= range.second; };
  return code < least_of_length.at(length) || std::ranges::any_of(unprintable_ranges, holds) ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) shown += format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    shown += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

std::string shortened(std::string_view text, size_t most) {
  std::string shown = printable(text);
  size_t characters = 0, last = 0;
  for (size_t at = 0; at < shown.size(); ++at) {
    if (continues(shown[at])) continue;
    if (++characters > most) return shown.substr(0, last) + "…";
    last = at;
  }
  return shown;
}

}  // namespace ferrule
