// A writer locks the file, reads it afresh and renames the result over it. So readers need no lock.
#include "database/problem_cache.hpp"

#include <filesystem>
#include <functional>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/mapped_file.hpp"
#include "base/write_file.hpp"
#include "database/cells.hpp"
#include "database/shared_file.hpp"

namespace ferrule::database {
namespace {

using Json = nlohmann::json;

/// The first key of the file. Its value is the format's number.
constexpr const char* marker = "ferrule_problem_cache";
constexpr int format_version = 1;

Record record_from(const Json& object) {
  Record record;
  for_each_field(record, [&](int field, auto& value) { object.at(field_names[field]).get_to(value); });
  if (const auto flaw = flaw_of(record)) fail<Damaged>("a record's {}", *flaw);
  return record;
}

/// Only a file with our marker counts as damaged: the variable may name any file by mistake.
Records read_cache(const std::string& path) {
  const std::string text = as_utf8(MappedFile::open(path)->bytes());
  if (text.find_first_not_of(" \t\r\n") == text.npos) return {};
  const Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded() && text.substr(0, 64).find(marker) != text.npos)
    fail<Damaged>("it is not valid JSON");
  if (json.empty()) return {};
  if (json.is_array() && json[0].is_array()) {
    fail<RunError>("{}: is MIGraphX's problem cache, whose solutions are not Ferrule's; name another file",
                   path);
  }
  if (!json.contains(marker)) fail<RunError>("{}: is not a Ferrule problem cache; name another file", path);
  try {
    if (const int version = json.at(marker); version > format_version) {
      fail<RunError>("{}: has format {}, from a newer Ferrule; this one knows format {}", path, version,
                     format_version);
    }
    Records records;
    for (const Json& object : json.at("records")) records.push_back(record_from(object));
    return best_of_each_key(std::move(records));
  } catch (const Json::exception& error) {
    fail<Damaged>("{}", error.what());
  }
}

/// A record to a line, so that changes are easy to review.
void write_cache(const std::string& path, const Records& records) {
  const std::string lines = join(records, ",", [](const Record& record) {
    Json object;
    for_each_field(record, [&](int field, const auto& value) { object[field_names[field]] = value; });
    return "\n  " + object.dump();
  });
  publish_file(path, {format(R"({{"{}": {}, "records": [)", marker, format_version), lines, "\n]}\n"});
}

/// What the last lookup read.
struct Snapshot {
  std::mutex mutex;
  std::optional<FileStamp> stamp;
  Records records;
} snapshot;

/// A damaged file is set aside first. The caller holds the snapshot's mutex.
void update(const std::string& name, const std::function<void(Records&)>& change) {
  if (!stamp_of(name)) create_parents(name);
  while (true) {
    const FileLock lock(name, FileLock::ExclusiveFile);
    // Through a link, so that the link is not what gets replaced.
    const std::string path = std::filesystem::canonical(name);
    try {
      Records records = read_cache(path);
      change(records);
      return write_cache(path, records);
    } catch (const Damaged& damage) {
      set_aside(path, damage);
    }
  }
}

}  // namespace

Records find_cached_records(const std::string& path, const std::string& device, const std::string& problem) {
  const auto stamp = stamp_of(path);
  if (!stamp) return {};
  const std::lock_guard lock(snapshot.mutex);
  if (snapshot.stamp != stamp) {
    // A file that cannot be used is read only once too.
    snapshot.stamp = stamp;
    snapshot.records.clear();
    try {
      snapshot.records = read_cache(path);
    } catch (const Damaged&) {
      update(path, [](Records& records) { snapshot.records = records; });
    } catch (const InputError&) {
      // Another process may have just set it aside.
      if (stamp_of(path) == stamp) throw;
    }
  }
  return records_of(snapshot.records, device, problem);
}

void save_cached_records(const std::string& path, std::span<const Record> records) {
  if (records.empty() && stamp_of(path)) return;
  const std::lock_guard lock(snapshot.mutex);
  snapshot.stamp.reset();
  update(path, [&](Records& stored) {
    stored.insert(stored.begin(), records.rbegin(), records.rend());
    stored = first_of_each_key(std::move(stored));
  });
}

void erase_cached_records(const std::string& path, const std::string& device, const std::string& problem) {
  if (!stamp_of(path)) return;
  const std::lock_guard lock(snapshot.mutex);
  snapshot.stamp.reset();
  update(path, [&](Records& stored) {
    std::erase_if(stored, [&](const Record& r) { return r.device == device && r.problem == problem; });
  });
}

}  // namespace ferrule::database
