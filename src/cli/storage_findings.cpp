#include "cli/storage_findings.hpp"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <set>

#include "base/cache_folder.hpp"
#include "base/error.hpp"
#include "base/settings.hpp"
#include "database/shipped.hpp"
#include "database/user_database.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;
using enum Finding::State;

/// Writes a byte there, or where the folder would be made, since permissions alone say nothing of a full or
/// read-only disk.
std::optional<std::string> why_unwritable(const fs::path& folder) {
  std::error_code missing;
  fs::path existing = fs::absolute(folder, missing);
  while (!fs::exists(existing, missing) && existing.has_relative_path()) existing = existing.parent_path();
  std::string probe = existing / ".ferrule-XXXXXX";
  const int file = mkstemp(probe.data());
  const bool is_written = file >= 0 && write(file, "", 1) == 1;
  const std::string cause = std::strerror(errno);
  if (file >= 0) close(file), unlink(probe.c_str());
  return is_written ? std::nullopt
                    : std::optional(format("{} cannot be written: {}", folder.string(), cause));
}

std::string choose_another(Setting setting) {
  return format("set {} to a folder that you can write", name_in_use(setting));
}

Finding switched_off(std::string subject, Setting setting) {
  return {Absent, std::move(subject), "switched off", format("unset {}", name_in_use(setting))};
}

Finding kernel_cache() {
  const std::string subject = "Kernel cache", loss = "; each process compiles its GPU kernels again";
  if (is_enabled(Setting::DisableCache)) return switched_off(subject, Setting::DisableCache);
  const std::optional<std::string> folder = cache_folder();
  if (!folder) return {Faulty, subject, "HOME is not set" + loss, choose_another(Setting::CacheDir)};
  int64_t files = 0;
  double bytes = 0;
  std::optional<std::string> fault = why_unwritable(*folder);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(*folder, fs::directory_options::skip_permission_denied, error),
       end;
       !fault && entry != end; entry.increment(error)) {
    // Another user may have made one of its sections.
    if (entry.depth() == 0 && entry->is_directory(error)) fault = why_unwritable(entry->path());
    if (const auto size = entry->file_size(error); !error) ++files, bytes += static_cast<double>(size);
  }
  if (fault) return {Faulty, subject, *fault + loss, choose_another(Setting::CacheDir)};
  return {Fine, subject, format("{}: {} files, {:.1f} MB", *folder, files, bytes / 1e6)};
}

Finding user_database() {
  const std::string subject = "Tuning database", loss = "; what tuning finds is not kept";
  if (is_enabled(Setting::DisableFindDb)) return switched_off(subject, Setting::DisableFindDb);
  const std::optional<std::string> path = database::user_database_path();
  if (!path) return {Faulty, subject, "HOME is not set" + loss, choose_another(Setting::UserDbPath)};
  std::error_code missing;
  const bool exists = fs::exists(*path, missing) && fs::file_size(*path, missing) > 0;
  std::optional<std::string> fault = why_unwritable(fs::path(*path).parent_path());
  if (exists && access(path->c_str(), W_OK) != 0)
    fault = format("{} cannot be written: {}", *path, std::strerror(errno));
  if (fault) return {Faulty, subject, *fault + loss, choose_another(Setting::UserDbPath)};
  try {
    return {Fine, subject,
            format("{}: {} records", *path, exists ? database::read_records(*path).size() : 0)};
  } catch (const Error& error) {
    return {Faulty, subject, error.what(), "move the file away, and a new one is started"};
  }
}

Finding shipped_database() {
  const std::string subject = "Shipped tuning";
  const database::Records records = database::all_shipped_records();
  std::set<std::string> devices;
  for (const Record& record : records) devices.insert(record.device);
  if (!records.empty()) return {Fine, subject, format("{} records, for {}", records.size(), join(devices))};
  return {
      Absent, subject, "no records",
      format("unset {}, or put files from `ferrule db export` there", name_in_use(Setting::SystemDbPath))};
}

}  // namespace

Findings storage_findings() { return {kernel_cache(), user_database(), shipped_database()}; }

}  // namespace ferrule::cli
