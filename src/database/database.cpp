#include "database/database.hpp"

#include "base/log.hpp"
#include "base/settings.hpp"
#include "database/problem_cache.hpp"
#include "database/shared_file.hpp"
#include "database/shipped.hpp"
#include "database/user_database.hpp"

namespace ferrule {
namespace {

using namespace database;

void with_problem_cache(auto work) {
  const auto path = text_setting(Setting::ProblemCache);
  try {
    if (path) work(*path);
  } catch (const std::runtime_error& error) {
    warn_once(*path, format("{}; it is left as it is, and no tuning results are saved there", error.what()));
  }
}

void with_user_database(auto work) {
  if (is_enabled(Setting::DisableFindDb)) return;
  try {
    work();
  } catch (const std::runtime_error& error) {
    warn_once(user_database_path().value_or(""), format("{}; tuning results are not saved", error.what()));
  }
}

}  // namespace

std::vector<Record> find_records(Store store, const std::string& device, const std::string& problem) {
  Records records;
  if (store == Store::ProblemCache) {
    with_problem_cache(
        [&](const std::string& path) { records = find_cached_records(path, device, problem); });
  } else if (store == Store::User) {
    with_user_database([&] { records = find_user_records(device, problem); });
  } else if (!is_enabled(Setting::DisableFindDb)) {
    records = find_shipped_records(device, problem);
  }
  return records;
}

void save_records(std::span<const Record> records) {
  for (const Record& record : records) {
    // Once stored, it would make the whole file look damaged.
    if (const auto flaw = flaw_of(record)) {
      return log(LogLevel::Warning, "the tuning results for {} are not saved: a record's {}",
                 quote(record.problem), *flaw);
    }
  }
  if (!records.empty()) with_user_database([&] { save_user_records(records); });
  with_problem_cache([&](const std::string& path) { save_cached_records(path, records); });
}

void erase_records(const std::string& device, const std::string& problem) {
  with_user_database([&] { erase_user_records(device, problem); });
  with_problem_cache([&](const std::string& path) { erase_cached_records(path, device, problem); });
}

}  // namespace ferrule
