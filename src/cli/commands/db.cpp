#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/log.hpp"
#include "base/mapped_file.hpp"
#include "base/spelling.hpp"
#include "base/write_file.hpp"
#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "database/export_format.hpp"
#include "database/shipped.hpp"
#include "database/user_database.hpp"

namespace ferrule::cli {
namespace {

using database::Records;

std::string counted(int64_t count) { return format("{} record{}", count, count == 1 ? "" : "s"); }

std::string place(bool is_shipped) {
  return is_shipped ? "the shipped database" : database::user_database_path().value_or("the user's database");
}

Records stored_records(const Options& options) {
  return options.shipped ? database::all_shipped_records() : database::all_user_records();
}

/// Problems are too long for a column, so each heads its own rows.
void list(const Options& options) {
  Records records = stored_records(options);
  std::ranges::stable_sort(records, {}, [](const Record& r) { return std::tie(r.device, r.problem, r.ms); });
  size_t solver_width = std::strlen("Solver"), library_width = std::strlen("Library");
  for (const Record& r : records) {
    solver_width = std::max(solver_width, shown(r.solver).size());
    library_width = std::max(library_width, shown(r.library).size());
  }
  std::string text;
  const auto add_row = [&](const Words& cells) {
    text += format("    {:<{}}  {:>10}  {:>11}  {:<5}  {:>7}  {:<{}}  {}\n", cells[0], solver_width, cells[1],
                   cells[2], cells[3], cells[4], cells[5], library_width, cells[6]);
  };
  const auto shown_or_dash = [](const std::string& field) { return field.empty() ? "-" : shown(field); };
  const Record* last = nullptr;
  for (const Record& r : records) {
    const bool is_new_device = !last || last->device != r.device;
    if (is_new_device) {
      text += format("{}{}\n", last ? "\n" : "", shown(r.device));
      add_row({"Solver", "ms", "Workspace", "Tuned", "Version", "Library", "Configuration"});
    }
    if (is_new_device || last->problem != r.problem) text += format("  {}\n", shown(r.problem));
    add_row({shown(r.solver), format("{:.4f}", r.ms), format("{}", r.workspace_bytes),
             r.is_tuned ? "yes" : "no", format("{}", r.solver_version), shown_or_dash(r.library),
             shown_or_dash(r.configuration)});
    last = &r;
  }
  print("{}{} in {}", text, counted(std::ssize(records)), place(options.shipped));
}

void export_to(const Words& files, const Options& options) {
  const Records records = stored_records(options);
  if (files.empty() || files[0] == "-") return print_text(database::export_text(records));
  std::error_code missing;
  if (std::filesystem::is_regular_file(files[0], missing) &&
      database::is_sqlite(MappedFile::open(files[0])->bytes())) {
    fail("{}: is a database, so it will not be overwritten with an export", files[0]);
  }
  write_file(files[0], {database::export_text(records)});
  log(LogLevel::Info, "Exported {} to {}", counted(std::ssize(records)), files[0]);
}

void import_from(const Words& files) {
  if (files.empty()) fail("`ferrule db import` needs a file: an export, or another tuning.sqlite");
  Records records;
  try {
    for (const std::string& file : files)
      std::ranges::move(database::read_records(file), std::back_inserter(records));
  } catch (const InputError& error) {
    fail("{}; nothing was imported", error.what());
  }
  const database::Merged merged = database::merge_user_records(records);
  print("Read {} into {}: {} new, {} better, {} no better than those there", counted(std::ssize(records)),
        place(false), merged.added, merged.improved, merged.no_better);
}

}  // namespace

FlagGroup db_flags(Options& o) {
  return {"Options",
          {{"action", "ACTION...", "list, export [FILE], import FILE... or clear",
            [&o](const Words& words) { o.operands = words; }},
           {"--shipped", "", "List or export the shipped database, not the user's",
            [&o](const Words&) { o.shipped = true; }}}};
}

bool db_command(const Options& options) {
  const Words actions = {"list", "export", "import", "clear"};
  if (options.operands.empty()) fail("`ferrule db` needs an action: one of {}", join(actions));
  const std::string& action = options.operands[0];
  if (std::ranges::count(actions, action) == 0) {
    const std::string suggestion = did_you_mean(action, actions);
    fail("{} is not an action of `ferrule db`{}", quote(action),
         suggestion.empty() ? "; it has " + join(actions) : suggestion);
  }
  const Words files(options.operands.begin() + 1, options.operands.end());
  const size_t most_files = action == "import" ? files.size() : action == "export" ? 1 : 0;
  if (files.size() > most_files)
    fail("{} is one word too many; see `ferrule db --help`", quote(files[most_files]));
  if (options.shipped && (action == "import" || action == "clear"))
    fail("--shipped: the shipped database is read-only");

  if (action == "list") list(options);
  if (action == "export") export_to(files, options);
  if (action == "import") import_from(files);
  if (action == "clear") print("Removed {} from {}", counted(database::clear_user_records()), place(false));
  return true;
}

}  // namespace ferrule::cli
