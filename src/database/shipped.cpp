#include "database/shipped.hpp"

#include <filesystem>
#include <map>
#include <mutex>

#include "base/mapped_file.hpp"
#include "base/settings.hpp"
#include "database/export_format.hpp"
#include "database/shared_file.hpp"

namespace ferrule::database {
namespace {

void append(Records& records, Records more) {
  records.insert(records.end(), std::move_iterator(more.begin()), std::move_iterator(more.end()));
}

Records read_folder(const std::string& folder) {
  Records records;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() != ".tsv") continue;
    try {
      append(records, parse_export(MappedFile::open(entry.path())->bytes(), entry.path()));
    } catch (const InputError& bad_file) {
      warn_once(entry.path(), format("{}; the file is skipped", bad_file.what()));
    }
  }
  if (error)
    warn_once(folder,
              format("{}: cannot be read as the system's tuning database: {}", folder, error.message()));
  return best_of_each_key(std::move(records));
}

/// Only the files that mention `device`: no machine pays to parse the records of another.
Records read_built_in(const std::string& device) {
  Records records;
  for (const EmbeddedFile& file : built_in_exports()) {
    const std::string_view text = file.text;
    if (text.find(device) != text.npos) append(records, parse_export(text, file.name));
  }
  return best_of_each_key(std::move(records));
}

}  // namespace

Records all_shipped_records() {
  const auto folder = text_setting(Setting::SystemDbPath);
  return folder ? read_folder(*folder) : read_built_in("");
}

Records find_shipped_records(const std::string& device, const std::string& problem) {
  static std::mutex mutex;
  static std::map<std::string, Records> by_folder, by_device;
  const auto folder = text_setting(Setting::SystemDbPath);
  const std::lock_guard lock(mutex);
  const auto [index, is_new] = folder ? by_folder.try_emplace(*folder) : by_device.try_emplace(device);
  if (is_new) index->second = folder ? read_folder(*folder) : read_built_in(device);
  return records_of(index->second, device, problem);
}

}  // namespace ferrule::database
