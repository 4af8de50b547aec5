#include "sym/intern.hpp"

#include <mutex>
#include <unordered_map>
#include <utility>

namespace ferrule {

struct Interned {
  std::shared_ptr<const void> object;
  const std::string* key = nullptr;
  std::vector<Interned*> parts = {};
  /// Leases, and objects of which it is a part.
  int64_t holders = 0;
  /// It was met outside any lease.
  bool is_permanent = false;
};

namespace {

struct Table {
  std::mutex mutex;
  std::unordered_map<std::string, Interned> by_key;
  std::unordered_map<const void*, Interned*> by_address;

  Interned& add(std::string key, Made made) {
    auto& [stored_key, entry] = *by_key.emplace(std::move(key), Interned{std::move(made.object)}).first;
    entry.key = &stored_key;
    for (const void* part : made.parts) ++entry.parts.emplace_back(by_address.at(part))->holders;
    by_address.emplace(entry.object.get(), &entry);
    return entry;
  }

  void release(Interned& entry) {
    if (--entry.holders > 0 || entry.is_permanent) return;
    for (Interned* part : entry.parts) release(*part);
    by_address.erase(entry.object.get());
    by_key.erase(by_key.find(*entry.key));
  }
};

Table& table() {
  // Never destroyed: other static objects may hold dimensions.
  static auto& instance = *new Table;
  return instance;
}

thread_local FormulaLease* running_lease = nullptr;

}  // namespace

const void* intern_object(std::string key, const std::function<Made()>& make) {
  const std::lock_guard lock(table().mutex);
  const auto found = table().by_key.find(key);
  Interned& entry = found != table().by_key.end() ? found->second : table().add(std::move(key), make());
  if (running_lease == nullptr) entry.is_permanent = true;
  if (!entry.is_permanent && running_lease->held_.insert(&entry).second) ++entry.holders;
  return entry.object.get();
}

FormulaLease::~FormulaLease() {
  const std::lock_guard lock(table().mutex);
  for (Interned* entry : held_) table().release(*entry);
}

void FormulaLease::run(const std::function<void()>& work) {
  FormulaLease* const outer = std::exchange(running_lease, this);
  try {
    work();
  } catch (...) {
    running_lease = outer;
    throw;
  }
  running_lease = outer;
}

}  // namespace ferrule
