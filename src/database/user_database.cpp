// SQLite's own locks and rollback journal order the writers and undo a killed one's work. They cannot cover a
// rename: a connection to the old file would take the new file's journal for its own. So every transaction
// also holds a shared lock on the folder, and setting a file aside takes the exclusive one.
#include "database/user_database.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>

#include "base/mapped_file.hpp"
#include "base/settings.hpp"
#include "database/export_format.hpp"
#include "database/record_table.hpp"

namespace ferrule::database {
namespace {

using Work = std::function<void(RecordTable&)>;

/// Only Add makes a database where there is none.
enum class Intent { Read, Remove, Add };

/// Opening costs several lookups, so the last connection stays open while it is this process's and its file
/// is unchanged.
struct KeptConnection {
  std::unique_ptr<Connection> connection;
  std::string path;
  std::optional<FileStamp> stamp;
  pid_t process = 0;
};

void attempt(const std::string& path, Intent intent, const Work& work) {
  static KeptConnection kept;
  const auto stamp = stamp_of(path);
  if (!stamp && intent != Intent::Add) return;
  // Taken out, so that an exception closes it.
  std::unique_ptr<Connection> connection = std::move(kept.connection);
  if (!connection || !stamp || kept.stamp != stamp || kept.path != path || kept.process != getpid()) {
    connection.reset();
    connection =
        std::make_unique<Connection>(path, intent == Intent::Add ? Connection::Create : Connection::Update);
  }
  RecordTable table(*connection, path, intent != Intent::Read);
  work(table);
  table.commit();
  kept = {std::move(connection), path, stamp, getpid()};
}

void set_aside_with_journal(const std::string& path, const Damaged& damage) {
  const std::string aside = set_aside(path, damage);
  for (const char* suffix : {"-journal", "-wal", "-shm"})
    (void)std::rename((path + suffix).c_str(), (aside + suffix).c_str());
}

/// `work` may run more than once, and only its last run counts.
void transact(Intent intent, const Work& work) {
  const auto path = user_database_path();
  if (intent != Intent::Add && !(path && stamp_of(*path))) return;
  if (!path)
    fail<RunError>("the tuning database has no folder: set HOME or {}", name_of(Setting::UserDbPath));
  if (intent == Intent::Add) create_parents(*path);
  const std::string folder = path->substr(0, path->rfind('/') + 1);

  static std::mutex mutex;
  const std::lock_guard one_thread(mutex);
  const auto damage_met = [&]() -> std::optional<Damaged> {
    try {
      attempt(*path, intent, work);
      return std::nullopt;
    } catch (const Damaged& damage) {
      return damage;
    }
  };
  if (const FileLock lock(folder, FileLock::SharedFolder); !damage_met()) return;
  const FileLock lock(folder, FileLock::ExclusiveFolder);
  // Another process may have been here first.
  if (const auto damage = damage_met()) {
    set_aside_with_journal(*path, *damage);
    attempt(*path, intent, work);
  }
}

}  // namespace

std::optional<std::string> user_database_path() {
  const auto in = [](const std::string& folder) {
    return folder + (folder.ends_with('/') ? "" : "/") + "tuning.sqlite";
  };
  if (const auto chosen = text_setting(Setting::UserDbPath)) return in(*chosen);
  if (const char* base = std::getenv("XDG_CONFIG_HOME"); base && *base) return in(format("{}/ferrule", base));
  if (const char* home = std::getenv("HOME"); home && *home) return in(format("{}/.config/ferrule", home));
  return std::nullopt;
}

Records all_user_records() {
  Records records;
  transact(Intent::Read, [&](RecordTable& table) { records = table.all(); });
  return records;
}

Records find_user_records(const std::string& device, const std::string& problem) {
  Records records;
  transact(Intent::Read, [&](RecordTable& table) { records = table.find(device, problem); });
  return records;
}

void save_user_records(std::span<const Record> records) {
  if (records.empty()) return;
  transact(Intent::Add, [&](RecordTable& table) {
    for (const Record& record : records) table.put(record);
  });
}

void erase_user_records(const std::string& device, const std::string& problem) {
  transact(Intent::Remove, [&](RecordTable& table) { table.erase(device, problem); });
}

int64_t clear_user_records() {
  int64_t count = 0;
  transact(Intent::Remove, [&](RecordTable& table) { count = table.clear(); });
  return count;
}

Merged merge_user_records(const Records& records) {
  Merged merged;
  if (records.empty()) return merged;
  transact(Intent::Add, [&](RecordTable& table) {
    merged = {};
    for (const Record& record : records) {
      const Records present = table.find(record.device, record.problem);
      const auto rival = std::ranges::find_if(present, [&](const Record& r) { return same_key(r, record); });
      const bool is_new = rival == present.end(), is_taken = is_new || is_better(record, *rival);
      ++(is_new ? merged.added : is_taken ? merged.improved : merged.no_better);
      if (is_taken) table.put(record);
    }
  });
  return merged;
}

bool is_sqlite(std::string_view bytes) { return bytes.starts_with("SQLite format 3"); }

Records read_records(const std::string& path) {
  const auto file = MappedFile::open(path);
  if (!is_sqlite(file->bytes())) return parse_export(file->bytes(), path);
  try {
    Connection connection(path, Connection::Read);
    return RecordTable(connection, path, false).all();
  } catch (const Damaged& damage) {
    fail("{}: is damaged ({})", path, damage.what());
  } catch (const RunError& error) {
    fail("{}", error.what());
  }
}

}  // namespace ferrule::database
