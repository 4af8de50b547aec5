#include "database/records.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "base/format.hpp"

namespace ferrule::database {
namespace {

auto key_of(const Record& r) { return std::tie(r.device, r.problem, r.solver, r.library, r.solver_version); }

/// Well-formed UTF-8 without control characters: what a line of an export, JSON and a terminal can all carry.
bool is_plain_text(std::string_view text) {
  constexpr std::array<char32_t, 5> least_of_length = {0, 0, 0xa0, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    if (lead >= 0x20 && lead < 0x7f) continue;
    const int length = std::countl_one(lead);
    if (length < 2 || length > 4) return false;
    char32_t code = lead & (0x7f >> length);
    for (int byte = 1; byte < length; ++byte) {
      if (at == text.size() || (text[at] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[at++] & 0x3f);
    }
    if (code < least_of_length[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
  }
  return true;
}

}  // namespace

std::optional<std::string> flaw_of(const Record& record) {
  std::optional<std::string> flaw;
  for_each_field(record, [&]<class Field>(int position, const Field& field) {
    const char* name = field_names[position];
    if constexpr (std::is_same_v<Field, std::string>) {
      const bool is_required =
          &field == &record.device || &field == &record.problem || &field == &record.solver;
      if (is_required && field.empty()) flaw = format("{} is empty", name);
      if (!is_plain_text(field)) flaw = format("{} has a control character or is not UTF-8", name);
    } else if (const double number = field; !std::isfinite(number) || number < 0) {
      flaw = format("{} is {}, but must be a number, 0 or more", name, field);
    }
  });
  return flaw;
}

bool same_key(const Record& a, const Record& b) { return key_of(a) == key_of(b); }

bool is_better(const Record& a, const Record& b) {
  return a.is_tuned != b.is_tuned ? a.is_tuned : a.ms < b.ms;
}

Records first_of_each_key(Records records) {
  std::ranges::stable_sort(records, {}, key_of);
  records.erase(std::ranges::unique(records, same_key).begin(), records.end());
  return records;
}

Records best_of_each_key(Records records) {
  std::ranges::stable_sort(records, is_better);
  return first_of_each_key(std::move(records));
}

Records records_of(const Records& sorted, const std::string& device, const std::string& problem) {
  const auto [first, last] = std::ranges::equal_range(
      sorted, std::tie(device, problem), {}, [](const Record& r) { return std::tie(r.device, r.problem); });
  return {first, last};
}

}  // namespace ferrule::database
