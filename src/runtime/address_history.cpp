#include "runtime/address_history.hpp"

#include <algorithm>

namespace ferrule {

bool AddressHistory::meet(uint64_t key) {
  constexpr int most_meetings_needed = 1024;
  auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) {
    if (entries_.size() < most_entries) entries_.emplace_back();
    entry = entries_.end() - 1;
    if (entry->is_trusted) meetings_needed_ = std::min(2 * meetings_needed_, most_meetings_needed);
    *entry = {key};
  }
  std::rotate(entries_.begin(), entry, entry + 1);
  Entry& latest = entries_.front();
  if (!latest.is_trusted) latest.is_trusted = ++latest.meetings >= meetings_needed_;
  return latest.is_trusted;
}

}  // namespace ferrule
